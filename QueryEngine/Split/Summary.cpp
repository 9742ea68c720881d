#include "QueryEngine/Split/Summary.h"

#include <algorithm>
#include <bit>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cmath>
#include <random>

#include "QueryEngine/Optimizer/Nodes.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

namespace json = boost::json;

constexpr uint64_t kSampleRows = 8192;
constexpr uint64_t kLeastSampleRows = 128;
constexpr size_t kLongestSampledText = 1024;

struct ShareSummary {
  uint64_t rows = 0;
  Encoding encoding;
  ColumnStatistics statistics;
  bool unique = false;
  bool indexed = false;
  std::vector<Scalar> sample;

  bool hasValues() const { return statistics.nulls < rows; }
};

/// Calls `visit` for each member that is one number, in a fixed order.
template <typename Visit>
void forEachNumber(ShareSummary& share, const Visit& visit) {
  ColumnStatistics& s = share.statistics;
  visit(share.rows, share.encoding.kind, share.encoding.width, share.unique, share.indexed, s.nulls,
        s.range.min, s.range.max, s.floatMin, s.floatMax, s.distinct, s.sorted, s.sequential,
        s.maxBytes, s.totalBytes, s.ascii);
}

// A number travels as its bits: in one word if they fit, and otherwise in a list of two.

template <typename Number>
json::value toWords(Number number) {
  Int128 bits = 0;
  if constexpr (std::is_floating_point_v<Number>) {
    bits = std::bit_cast<int64_t>(number);
  } else {
    bits = static_cast<Int128>(number);
  }
  const auto low = static_cast<int64_t>(bits);
  if (low == bits) return low;
  return json::array{low, static_cast<int64_t>(bits >> 64)};
}

template <typename Number>
Number fromWords(const json::value& words) {
  const Int128 bits = words.is_array() ? (Int128{words.at(1).as_int64()} << 64) |
                                             static_cast<uint64_t>(words.at(0).as_int64())
                                       : words.as_int64();
  if constexpr (std::is_floating_point_v<Number>) {
    return std::bit_cast<double>(static_cast<int64_t>(bits));
  } else {
    return static_cast<Number>(bits);
  }
}

json::value sampledValue(const Scalar& value) {
  if (const auto* integer = std::get_if<Int128>(&value)) return toWords(*integer);
  if (const auto* number = std::get_if<double>(&value)) return toWords(*number);
  if (isNull(value)) return nullptr;
  const auto& text = std::get<std::string>(value);
  size_t size = std::min(text.size(), kLongestSampledText);
  while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;  // Cuts no character.
  return json::string(text.substr(0, size));
}

ShareSummary parseSummary(const Type& type, const std::string& text) {
  const json::value document = json::parse(text);
  ShareSummary share;
  size_t next = 0;
  forEachNumber(share, [&]<typename... Number>(Number&... numbers) {
    ((numbers = fromWords<Number>(document.at("numbers").at(next++))), ...);
  });
  for (const json::value& value : document.at("sample").as_array()) {
    Scalar& scalar = share.sample.emplace_back();
    if (value.is_string()) {
      scalar = std::string(value.get_string());
    } else if (!value.is_null()) {
      scalar = type.isFloating() ? Scalar(fromWords<double>(value)) : fromWords<Int128>(value);
    }
  }
  return share;
}

/// How many values there are, if each share drew its own from them at random.
double distinctOfOverlapping(std::span<const ShareSummary> shares) {
  double least = 1;
  double sum = 0;
  double rows = 0;
  for (const ShareSummary& share : shares) {
    least = std::max(least, share.statistics.distinct);
    sum += share.statistics.distinct;
    rows += static_cast<double>(share.rows - share.statistics.nulls);
  }
  double most = std::max(least, sum);
  while (most - least > 0.01 * least) {
    const double middle = (least + most) / 2;
    double expected = 0;
    for (const ShareSummary& share : shares) {
      const double part = static_cast<double>(share.rows - share.statistics.nulls) / rows;
      expected += middle * (1 - std::pow(1 - part, rows / middle));
    }
    (expected < sum ? least : most) = middle;
  }
  return least;
}

class SummarizedColumn final : public Column {
 public:
  SummarizedColumn(Type type, std::vector<ShareSummary> shares)
      : type_(std::move(type)), shares_(std::move(shares)) {
    const ShareSummary* previous = nullptr;
    for (const ShareSummary& share : shares_) {
      rows_ += share.rows;
      if (share.hasValues()) add(share, std::exchange(previous, &share));
    }
    statistics_.nulls = 0;
    double sum = 0;
    for (const ShareSummary& share : shares_) {
      statistics_.nulls += share.statistics.nulls;
      sum += share.statistics.distinct;
    }
    if (statistics_.nulls != 0) statistics_.sorted = statistics_.sequential = indexed_ = false;
    statistics_.distinct = statistics_.sorted || unique_ ? sum : distinctOfOverlapping(shares_);
    if (type_.isIntegral()) {
      statistics_.distinct =
          std::min(statistics_.distinct, static_cast<double>(statistics_.range.span()) + 1);
    }
  }

  const Type& type() const override { return type_; }
  uint64_t rows() const override { return rows_; }
  const Encoding& encoding() const override { return encoding_; }
  const ColumnStatistics& statistics() const override { return statistics_; }
  ColumnPtr dictionary() const override { return nullptr; }
  bool isUnique() const override { return unique_; }
  bool hasRankIndex() const override { return indexed_ && unique_ && !statistics_.sequential; }

  Scalar at(uint64_t row) const override {
    for (const ShareSummary& share : shares_) {
      if (row < share.rows) return share.sample[row * share.sample.size() / share.rows];
      row -= share.rows;
    }
    return {};
  }

  ColumnArrays arraysOn(ComputeDevice&, const StopToken&) const override { refuse(); }
  DeviceMemory rankIndexOn(ComputeDevice&, const StopToken&) const override { refuse(); }

  const std::vector<ShareSummary>& shares() const { return shares_; }

 private:
  [[noreturn]] static void refuse() {
    throw InputError("This column's rows are on other machines");
  }

  void add(const ShareSummary& share, const ShareSummary* previous) {
    const ColumnStatistics& next = share.statistics;
    if (previous == nullptr) {
      std::tie(encoding_, statistics_, unique_, indexed_) =
          std::tie(share.encoding, next, share.unique, share.indexed);
      return;
    }
    ColumnStatistics& all = statistics_;
    // Codes from different dictionaries say nothing about each other.
    const bool follows = type_.isIntegral() && all.range.max <= next.range.min;
    const bool apart = follows && all.range.max != next.range.min;
    unique_ = unique_ && share.unique && apart;
    indexed_ = indexed_ && share.indexed && apart;
    all.sorted = all.sorted && next.sorted && follows;
    all.sequential =
        all.sequential && next.sequential && apart && all.range.max + 1 == next.range.min;
    all.range = all.range.unite(next.range);
    all.floatMin = std::min(all.floatMin, next.floatMin);
    all.floatMax = std::max(all.floatMax, next.floatMax);
    all.maxBytes = std::max(all.maxBytes, next.maxBytes);
    all.totalBytes += next.totalBytes;
    all.ascii = all.ascii && next.ascii;
    encoding_.kind = std::max(encoding_.kind, share.encoding.kind);
    encoding_.width = std::max(encoding_.width, share.encoding.width);
  }

  Type type_;
  std::vector<ShareSummary> shares_;
  uint64_t rows_ = 0;
  Encoding encoding_;
  ColumnStatistics statistics_;
  bool unique_ = false;
  bool indexed_ = false;
};

}  // namespace

std::string summarize(const Column& share, size_t shares) {
  // Plain text has no range by which shares could be shown to lie apart.
  ShareSummary summary{.rows = share.rows(),
                       .encoding = share.encoding(),
                       .statistics = share.statistics(),
                       .unique = share.encoding().kind != Encoding::Kind::Flat &&
                                 share.looksUnique() && share.isUnique(),
                       .indexed = optimizer::isIndexed(share)};
  json::array numbers;
  forEachNumber(summary, [&](auto... number) { (numbers.push_back(toWords(number)), ...); });

  // The same rows of every column, one from each of equal stretches.
  const uint64_t size = std::min(share.rows(), std::max(kLeastSampleRows, kSampleRows / shares));
  std::minstd_rand random;
  json::array sample;
  for (uint64_t i = 0; i < size; ++i) {
    const uint64_t first = i * share.rows() / size;
    const uint64_t end = (i + 1) * share.rows() / size;
    sample.push_back(sampledValue(share.at(first + random() % (end - first))));
  }
  return json::serialize(json::object{{"numbers", numbers}, {"sample", sample}});
}

ColumnPtr summarizedColumn(const Type& type, std::span<const std::string> summaries) {
  std::vector<ShareSummary> shares;
  for (const std::string& text : summaries) shares.push_back(parseSummary(type, text));
  return std::make_shared<SummarizedColumn>(type, std::move(shares));
}

bool isCutAt(const Column& summarized, std::span<const Int128> bounds) {
  const auto& shares = static_cast<const SummarizedColumn&>(summarized).shares();
  if (!summarized.type().isInteger() || summarized.statistics().nulls != 0 ||
      bounds.size() + 1 != shares.size() || !std::ranges::is_sorted(bounds)) {
    return false;
  }
  for (size_t i = 0; i < shares.size(); ++i) {
    const Range& range = shares[i].statistics.range;
    const bool outside =
        (i > 0 && range.min < bounds[i - 1]) || (i < bounds.size() && range.max >= bounds[i]);
    if (outside && shares[i].hasValues()) return false;
  }
  return true;
}

}  // namespace kiln
