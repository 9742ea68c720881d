#include "QueryEngine/Plan/PlanJson.h"

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <charconv>
#include <cmath>
#include <limits>

#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/PlanMembers.h"
#include "QueryEngine/Plan/TypeNames.h"
#include "Shared/Packed.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {

void members(auto& visit, TableSchema& table) {
  visit.required("name", table.name);
  visit.required("columns", table.fields);
}

void members(auto& visit, PlanDocument& document) {
  visit.optional("tables", document.tables);
  visit.required("columns", document.plan.columns);
  visit.optional("shared", document.plan.shared);
  visit.required("root", document.plan.root);
  visit.required("outputs", document.plan.outputs);
}

namespace {

namespace json = boost::json;

/// Many readers of JSON hold numbers as doubles.
constexpr Int128 kLargestJsonInteger = Int128{1} << 53;

class JsonWriter {
 public:
  json::object object;

  void required(std::string_view name, auto& member) { object[name] = write(member); }

  void optional(std::string_view name, auto& member) {
    json::value value = write(member);
    const bool isDefault = value.is_null() || value == false || value == json::array();
    if (!isDefault) object[name] = std::move(value);
  }

 private:
  static json::value write(bool flag) { return flag; }
  static json::value write(std::string& text) { return json::string(text); }

  static json::value write(const Type& type) {
    if (type.id() == TypeId::Other) return json::object{{"other", type.name()}};
    return json::string(type.name());
  }

  static json::value writeInteger(Int128 value) {
    if (-kLargestJsonInteger <= value && value <= kLargestJsonInteger) {
      return static_cast<int64_t>(value);
    }
    return json::string(toString(value));
  }

  static json::value writeLiteral(const Scalar& value, const Type& type) {
    if (const auto* integer = std::get_if<Int128>(&value)) {
      return type == TypeId::Boolean ? json::value(*integer != 0) : writeInteger(*integer);
    }
    if (const auto* real = std::get_if<double>(&value)) {
      if (std::isfinite(*real)) return *real;
      return std::isnan(*real) ? "nan" : (*real < 0 ? "-inf" : "inf");
    }
    if (isNull(value)) return nullptr;
    const auto& bytes = std::get<std::string>(value);
    if (!type.isNested()) return json::string(type.isText() ? bytes : boost::algorithm::hex(bytes));
    json::array items;
    for (const Scalar& item : unpackScalars(bytes, type))
      items.push_back(writeLiteral(item, type.itemType(items.size())));
    return items;
  }

  static json::value write(ExprPtr& expr) {
    if (!expr) return nullptr;
    if (expr->isColumn()) return json::object{{"column", expr->column}};
    JsonWriter writer;
    if (expr->isLiteral()) {
      writer.object["literal"] = writeLiteral(expr->value, expr->type);
    } else {
      writer.object["call"] = expr->function;
    }
    writer.object["type"] = write(expr->type);
    std::vector<ExprPtr> args = expr->args;
    writer.optional("args", args);
    return std::move(writer.object);
  }

  static json::value write(NodePtr& node) {
    JsonWriter writer;
    writer.object["op"] = operatorName(*node);
    std::visit([&](auto& op) { members(writer, op); }, node->op);
    writer.optional("inputs", node->inputs);
    return std::move(writer.object);
  }

  template <typename Item>
  static json::value write(std::vector<Item>& items) {
    json::array array;
    for (Item& item : items) array.push_back(write(item));
    return array;
  }

  template <typename Item>
  static json::value write(std::optional<Item>& item) {
    return item ? write(*item) : nullptr;
  }

  template <typename Other>
  static json::value write(Other& other) {
    if constexpr (std::is_same_v<Other, Type>) {
      return write(std::as_const(other));
    } else if constexpr (std::is_enum_v<Other>) {
      return json::string(enumerators(other).at(static_cast<size_t>(other)));
    } else if constexpr (std::is_integral_v<Other>) {
      return writeInteger(other);
    } else {
      JsonWriter writer;
      members(writer, other);
      return std::move(writer.object);
    }
  }
};

std::optional<Int128> parseInteger(std::string_view text) {
  Int128 value = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && stop == text.end() ? std::optional(value) : std::nullopt;
}

template <size_t... kIndices>
std::optional<Node::Operator> operatorNamed(std::string_view name,
                                            std::index_sequence<kIndices...>) {
  for (const Node::Operator& op : {Node::Operator(std::in_place_index<kIndices>)...}) {
    if (operatorName(*makeNode(op)) == name) return op;
  }
  return std::nullopt;
}

/// Reads one value. Its chain of parents tells an error where it is.
class JsonReader {
 public:
  JsonReader(const json::value& value, std::vector<Field>& columns)
      : value_(value), columns_(columns) {}

  void required(std::string_view name, auto& member) {
    if (!object().contains(name)) fail(concat("lacks the member \"", name, '"'));
    JsonReader(*this, name).read(member);
  }

  void optional(std::string_view name, auto& member) {
    const json::value* found = object().if_contains(name);
    if (found == nullptr) return;
    JsonReader reader(*this, name);
    if (!found->is_null()) reader.read(member);
  }

  /// A member that is not known may carry a meaning that would be lost.
  void refuseOtherMembers() const {
    for (const auto& member : object()) {
      if (std::ranges::count(known_, std::string_view(member.key())) != 0) continue;
      fail(concat("has the unknown member \"", std::string_view(member.key()), '"'));
    }
  }

 private:
  JsonReader(JsonReader& parent, std::string_view name)
      : value_(parent.object().at(name)), columns_(parent.columns_), parent_(&parent), name_(name) {
    parent.known_.push_back(name);
  }

  JsonReader(const JsonReader& parent, size_t position)
      : value_(parent.value_.get_array()[position]),
        columns_(parent.columns_),
        parent_(&parent),
        position_(position) {}

  const json::object& object() const {
    if (!value_.is_object()) fail("must be an object");
    return value_.get_object();
  }

  std::string_view text() const {
    if (!value_.is_string()) fail("must be a string");
    return value_.get_string();
  }

  Int128 integer(const Range& allowed) const {
    std::optional<Int128> value;
    if (value_.is_int64()) value = value_.get_int64();
    if (value_.is_uint64()) value = value_.get_uint64();
    if (value_.is_string()) value = parseInteger(text());
    if (!value || !allowed.contains(*value)) {
      fail(
          concat("must be an integer from ", toString(allowed.min), " to ", toString(allowed.max)));
    }
    return *value;
  }

  double real(const Type& type) const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (value_ == "nan") return std::numeric_limits<double>::quiet_NaN();
    if (value_ == "inf" || value_ == "-inf") return value_ == "inf" ? kInfinity : -kInfinity;
    if (!value_.is_number()) fail(R"(must be a number, "nan", "inf" or "-inf")");
    const auto number = value_.to_number<double>();
    return type == TypeId::Float ? static_cast<float>(number) : number;
  }

  std::string bytes(const Type& type) const try {
    if (type != TypeId::Blob) fail(concat("must be null, as it is a ", type.name()));
    return boost::algorithm::unhex(std::string(text()));
  } catch (const boost::algorithm::hex_decode_error&) {
    fail("must be pairs of hexadecimal digits");
  }

  std::string items(const Type& type) const {
    if (!value_.is_array()) fail("must be an array");
    std::vector<Scalar> values(value_.get_array().size());
    const size_t count = type.id() == TypeId::Struct ? type.members().size() : type.arraySize();
    if (count != 0 && count != values.size()) fail(concat("must have ", count, " items"));
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = JsonReader(*this, i).scalar(type.itemType(i));
      if (type.id() == TypeId::Map &&
          (isNull(values[i]) || std::get<std::string>(values[i])[0] == 0))
        fail("has a NULL as a key");
    }
    return packScalars(values, type);
  }

  Scalar scalar(const Type& type) const {
    if (value_.is_null()) return {};
    if (type.isText()) return std::string(text());
    if (type.isString()) return type.isNested() ? items(type) : bytes(type);
    if (type.isFloating()) return real(type);
    if (type == TypeId::Boolean && value_.is_bool()) return Int128{value_.get_bool()};
    return integer(type.range());
  }

  void read(std::string& member) { member = text(); }

  void read(bool& flag) {
    if (!value_.is_bool()) fail("must be true or false");
    flag = value_.get_bool();
  }

  void read(Type& type) {
    if (value_.is_object()) {
      std::string name;
      required("other", name);
      refuseOtherMembers();
      type = findType(name).value_or(Type::other(name));
      return;
    }
    const std::string_view name = text();
    try {
      type = parseType(name);
    } catch (const InputError& error) {
      fail(concat("is no type. ", error.what()));
    }
  }

  void read(ExprPtr& result) {
    enter("expression");
    auto expr = std::make_shared<Expr>();
    if (object().contains("column")) {
      expr->kind = Expr::Kind::Column;
      required("column", expr->column);
      if (expr->column >= columns_.size()) {
        fail(concat("names column #", expr->column, ", which the plan lacks"));
      }
      expr->type = columns_[expr->column].type;
    } else if (object().contains("literal")) {
      required("type", expr->type);
      expr->value = JsonReader(*this, "literal").scalar(expr->type);
    } else if (object().contains("call")) {
      expr->kind = Expr::Kind::Call;
      required("call", expr->function);
      required("type", expr->type);
      optional("args", expr->args);
    } else {
      fail(R"(needs one of the members "column", "literal" and "call")");
    }
    refuseOtherMembers();
    // Between an integer and a float it may be another function, as `date_part` of 'epoch' is.
    const Type natural = naturalType(expr->function, expr->args, expr->type);
    if (isOtherNumber(natural, expr->type) && natural.isFloating() == expr->type.isFloating()) {
      result = call("cast", std::exchange(expr->type, natural), {expr});
    } else {
      result = std::move(expr);
    }
  }

  void read(NodePtr& node) {
    enter("operator");
    std::string name;
    required("op", name);
    auto op = operatorNamed(name, std::make_index_sequence<std::variant_size_v<Node::Operator>>());
    if (!op) fail(concat("has the unknown operator \"", name, '"'));
    node = makeNode(std::move(*op));
    operator_ = operatorName(*node);
    std::visit([&](auto& each) { members(*this, each); }, node->op);
    optional("inputs", node->inputs);
    refuseOtherMembers();

    Compute casts;
    if (auto* aggregate = node->as<Aggregate>()) {
      for (Aggregate::Function& function : aggregate->functions) castResult(function, casts);
    } else if (auto* window = node->as<Window>()) {
      for (Window::Function& function : window->functions) castResult(function.call, casts);
    }
    if (!casts.definitions.empty()) node = makeNode(std::move(casts), std::move(node));
  }

  /// Code does not test that a result fits a type that is not its own, but a cast does.
  static bool isOtherNumber(const Type& natural, const Type& declared) {
    return natural != declared && natural.isNumeric() && declared.isNumeric();
  }

  void castResult(Aggregate::Function& function, Compute& casts) {
    if (function.column >= columns_.size()) return;  // `validate` reports it.
    const auto [name, declared] = columns_[function.column];
    const Type natural = naturalType(function.name, function.args, declared);
    if (!isOtherNumber(natural, declared)) return;
    const auto own = static_cast<ColumnId>(columns_.size());
    columns_.push_back({name, natural});
    casts.definitions.push_back(
        {std::exchange(function.column, own), call("cast", declared, {columnRef(own, natural)})});
  }

  template <typename Item>
  void read(std::vector<Item>& items) {
    if (!value_.is_array()) fail("must be an array");
    items.resize(value_.get_array().size());
    for (size_t i = 0; i < items.size(); ++i) JsonReader(*this, i).read(items[i]);
  }

  template <typename Item>
  void read(std::optional<Item>& item) {
    read(item.emplace());
  }

  template <typename Other>
  void read(Other& other) {
    if constexpr (std::is_enum_v<Other>) {
      const auto names = enumerators(other);
      const auto found = std::ranges::find(names, text());
      if (found == names.end()) fail(concat("must be one of ", join(names, ", ", std::identity())));
      other = static_cast<Other>(found - names.begin());
    } else if constexpr (std::is_integral_v<Other>) {
      using Limits = std::numeric_limits<Other>;
      other = static_cast<Other>(integer({Limits::min(), Limits::max()}));
    } else {
      members(*this, other);
      refuseOtherMembers();
    }
  }

  /// Counts how deeply things of one kind nest.
  void enter(std::string_view kind) {
    kind_ = kind;
    const JsonReader* outer = parent_;
    while (outer != nullptr && outer->kind_.empty()) outer = outer->parent_;
    depth_ = outer != nullptr && outer->kind_ == kind ? outer->depth_ + 1 : 1;
    if (depth_ > kMaxPlanDepth) {
      throw InputError(concat("The plan nests ", kind, "s more than ", kMaxPlanDepth, " deep"));
    }
  }

  [[noreturn]] void fail(const std::string& problem) const {
    std::string path;
    std::string_view node;
    for (const JsonReader* at = this; at->parent_ != nullptr; at = at->parent_) {
      path.insert(0, at->name_.empty() ? concat('[', at->position_, ']') : concat('.', at->name_));
      if (node.empty()) node = at->operator_;
    }
    throw InputError(concat("Plan JSON: ", path.empty() ? "the plan" : path.substr(1),
                            node.empty() ? "" : concat(" (in ", node, ')'), ' ', problem));
  }

  const json::value& value_;
  std::vector<Field>& columns_;
  const JsonReader* parent_ = nullptr;
  std::string_view name_;  ///< Empty for an element of an array.
  size_t position_ = 0;
  std::string_view operator_;
  std::string_view kind_;
  size_t depth_ = 0;
  std::vector<std::string_view> known_;
};

}  // namespace

std::string planToJson(const Plan& plan, std::span<const TableSchema> tables) {
  PlanDocument document{clonePlan(plan), {tables.begin(), tables.end()}};
  JsonWriter writer;
  writer.object["version"] = kPlanJsonVersion;
  members(writer, document);
  return json::serialize(writer.object);
}

PlanDocument planFromJson(std::string_view text) {
  json::parse_options options;
  options.max_depth = 4 * kMaxPlanDepth + 16;  // An object and an array for each level of each.
  options.numbers = json::number_precision::precise;
  json::monotonic_resource memory;
  boost::system::error_code error;
  const json::value value = json::parse(text, error, &memory, options);
  if (error == json::error::too_deep) {
    throw InputError(concat("The plan nests more than ", kMaxPlanDepth, " deep"));
  }
  if (error) throw InputError(concat("The plan is not JSON: ", error.message()));

  PlanDocument document;
  JsonReader reader(value, document.plan.columns);
  int64_t version = 0;
  reader.required("version", version);
  if (version != kPlanJsonVersion) {
    throw UnsupportedError(
        concat("The plan has version ", version, ", and this Kiln reads ", kPlanJsonVersion));
  }
  members(reader, document);
  reader.refuseOtherMembers();
  document.check();
  return document;
}

}  // namespace kiln
