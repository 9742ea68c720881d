#include "QueryEngine/Readers/Csv/CsvTypes.h"

#include <algorithm>

#include "Shared/Text.h"

namespace kiln {

CsvValue CsvDialect::parse(const CsvCell& cell, Spelling spelling) const {
  CsvValue value = parseValue(withoutSpaces(cell.text), spelling);
  if (cell.isQuoted && cell.text.find(separator) == std::string::npos) value.types &= quotedTypes;
  const bool hasMarks = value.hasFraction || value.needsProof;
  if (spelling == Spelling::Comma && separator == ',' && hasMarks) value.types = 0;
  return value;
}

Type CsvReading::type() const {
  if (spelling == Spelling::Text) return TypeId::Varchar;
  const auto id = static_cast<TypeId>(std::countr_zero(fit.types));
  return id == TypeId::Decimal ? Type::decimal(38, fit.scale) : id;
}

void CsvEvidence::add(const CsvCell& cell, const CsvDialect& dialect, const CsvText* file,
                      uint64_t offset) {
  if (withoutSpaces(cell.text).empty()) return;
  int weight = 1;
  for (size_t i = 0; i < fits.size(); ++i) {
    if (fits[i].types == 0) continue;
    const CsvValue value = dialect.parse(cell, static_cast<Spelling>(i));
    fits[i].add(value);
    weight = std::max(weight, value.isDressed ? 3 : (value.hasFraction ? 2 : 1));
  }
  if (weight <= example.weight) return;
  example = {weight, std::string(cell.text.substr(0, 100)), file, offset, dialect.separator};
}

void CsvEvidence::add(const CsvEvidence& other) {
  for (size_t i = 0; i < fits.size(); ++i) fits[i].add(other.fits[i]);
  if (other.example.weight > example.weight) example = other.example;
}

CsvReading CsvEvidence::reading() const {
  const auto* const fit = std::ranges::find_if(fits, &CsvFit::isProved);
  if (example.weight == 0 || fit == fits.end()) return {};
  return {static_cast<Spelling>(fit - fits.begin()), *fit};
}

void CsvEvidence::refuse(const std::string& cause, const std::string& options) const {
  example.file->refuse(example.offset, concat(quoteString(example.text), ' ', cause), options);
}

std::vector<CsvReading> chooseReadings(std::span<const CsvEvidence> columns) {
  using enum Spelling;
  // A column that can be read in only one of two ways settles the others.
  const auto shown = [&](Spelling one, Spelling other) {
    return std::ranges::any_of(columns, [&](const CsvEvidence& column) {
      const CsvFit& fit = column[one];
      return fit.types != 0 && column[other].types == 0 && (fit.hasFraction || fit.dateMark != 0);
    });
  };
  const bool points = shown(Point, Comma), commas = shown(Comma, Point);
  const bool days = shown(DayFirst, MonthFirst), months = shown(MonthFirst, DayFirst);
  std::vector<CsvReading> readings;
  for (const CsvEvidence& column : columns) {
    CsvReading& reading = readings.emplace_back(column.reading());
    if (reading.fit.isDressed) column.refuse("is not a plain number", "all_varchar = true");
    if (reading.spelling == ShortYear) {
      column.refuse("has a year of two digits", "dateformat = '%d/%m/%y' or the like");
    }
    if (reading.spelling == DayFirst && column[MonthFirst].types != 0) {
      if (months) reading = {MonthFirst, column[MonthFirst]};
      if (days != months) continue;
      column.refuse("may have the day or the month first",
                    "dateformat = '%d/%m/%Y' or '%m/%d/%Y', and timestampformat for times");
    }
    if (!reading.fit.hasFraction || column[Point].types == 0 || column[Comma].types == 0) continue;
    const bool isPoint = !commas && (points || column.example.separator != ';');
    if (reading.spelling == Point ? isPoint && !column[Comma].hasFraction : commas && !points)
      continue;
    column.refuse("may have a decimal mark or a mark of thousands",
                  "decimal_separator = ',' and thousands = '.', or the reverse");
  }
  return readings;
}

}  // namespace kiln
