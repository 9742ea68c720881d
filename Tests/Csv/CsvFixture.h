#pragma once

#include <gmock/gmock.h>

#include <cstring>
#include <fstream>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Readers/Csv/CsvTable.h"
#include "Shared/Scalar.h"
#include "Shared/Text.h"
#include "Tests/Support/ScratchFolder.h"
#include "kiln/Error.h"

namespace kiln {

class CsvFixture : public testing::Test {
 protected:
  using Files = std::vector<std::string>;

  std::string save(const std::string& name, const std::string& bytes) {
    const std::filesystem::path path = folder / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  static Scalar valueAt(const ArrowArray& array, const Type& type, int64_t row) {
    const auto at = [&]<typename T>(int buffer, int64_t i, T value) {
      std::memcpy(&value, static_cast<const char*>(array.buffers[buffer]) + i * sizeof(T),
                  sizeof(T));
      return value;
    };
    const auto bit = [&](int buffer) {
      return Int128{at(buffer, row / 8, uint8_t{}) >> row % 8 & 1};
    };
    if (array.null_count > 0 && bit(0) == 0) return {};
    if (type.id() == TypeId::Boolean) return bit(1);
    if (type.isFloating()) return at(1, row, 0.0);
    if (type.isString()) {
      const auto* bytes = static_cast<const char*>(array.buffers[2]);
      return std::string(bytes + at(1, row, 0), bytes + at(1, row + 1, 0));
    }
    if (arrowWidth(type) == 16) return at(1, row, Int128{});
    return arrowWidth(type) == 4 ? Int128{at(1, row, 0)} : Int128{at(1, row, int64_t{})};
  }

  /// The rows of one part, each with commas between its values.
  std::vector<std::string> rowsOf(ColumnSource& source, size_t part,
                                  std::vector<size_t> fields = {}) {
    for (size_t i = fields.empty() ? 0 : SIZE_MAX; i < source.schema().size(); ++i)
      fields.push_back(i);
    std::vector<std::string> rows;
    Owned<ArrowArrayStream> stream = source.read(part, fields, stop);
    while (const Owned<ArrowArray> batch = nextBatch(*stream.get(), fields.size())) {
      for (int64_t row = 0; row < batch->length; ++row) {
        std::string& text = rows.emplace_back();
        for (size_t i = 0; i < fields.size(); ++i) {
          const Type& type = source.schema()[fields[i]].type;
          text += (i > 0 ? "," : "") + toString(valueAt(*batch->children[i], type, row), type);
        }
      }
    }
    return rows;
  }

  static std::string columnsOf(const ColumnSource& source) {
    return join(source.schema(), ", ",
                [](const Field& f) { return concat(f.name, ' ', f.type.name()); });
  }

  /// The columns and rows, read again if the types widen; or the refusal.
  std::string readAll(const Files& files) {
    try {
      const CsvTable table(files, 2, stop);
      for (std::shared_ptr<ColumnSource> source;;) {
        source = table.source();
        try {
          std::string text = columnsOf(*source);
          for (size_t part = 0; part < source->parts(); ++part) {
            for (const std::string& row : rowsOf(*source, part)) text += " | " + row;
          }
          return text;
        } catch (const InputError&) {
          if (table.source() == source) throw;
        }
      }
    } catch (const InputError& refusal) {
      return refusal.what();
    }
  }

  std::string read(const std::string& bytes) { return readAll({save("t.csv", bytes)}); }

  static std::string repeated(const std::string& text, size_t times) {
    std::string all;
    for (size_t i = 0; i < times; ++i) all += text;
    return all;
  }

  ScratchFolder folder;
  StopToken stop;
};

}  // namespace kiln
