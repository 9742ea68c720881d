#include "QueryEngine/Intrinsics/Json.h"

#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/Items.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/PowersOfTen.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Codegen/SqlValues/Strings.h"
#include "QueryEngine/Intrinsics/Parse.h"
#include "Shared/Packed.h"

namespace kiln {
namespace {

using enum runtime::JsonKind;

/// The offset of the text's value, or a negative one if it is malformed.
Value checkJson(const FunctionCall& call, const SqlValue& text) {
  call.refuseIf(byteCount(text).isOutside({0, runtime::kLongestJson}), "of over 1 MiB");
  call.context.countPass(text.facts.range.max * kBytewiseCost);
  const Value root = call.emitter().callRuntime("kiln_json_check", kI32, {text.bits, text.length});
  call.refuseIf(root == -runtime::kUnusual, "of JSON that is nested over 63 deep");
  return root;
}

/// A call's first argument, checked to be JSON. Its values are known by their kI32 offsets.
class Document {
 public:
  explicit Document(const FunctionCall& call)
      : call_(call), emit_(call.emitter()), text_(call[0]), root_(checkJson(call, text_)) {
    call.raiseIf(root_ < 0, "Malformed JSON: '{}'", &text_);
  }

  const Value& root() const { return root_; }

  /// Calls one of Intrinsics/Json.cpp.
  Value ask(std::string_view what, std::vector<Value> args) const {
    args.insert(args.begin(), {text_.bits, text_.length});
    return emit_.callRuntime(concat("kiln_json_", what), kI32, args);
  }

  /// Negative if there is no value at the path.
  Value follow(const SqlValue& path) const {
    if (!path.type().isText())
      return ask("element", {root_, call_.ofType(path, TypeId::Int64).bits.to(kI64)});
    if (const auto* known = path.constant ? std::get_if<std::string>(&*path.constant) : nullptr) {
      const auto has = [&](std::string_view part) {
        return known->find(part) != std::string::npos;
      };
      if (known->starts_with('/') || has("*") || has("\\") || has("..") || has("[#]") ||
          (has("\"") && !known->starts_with('$'))) {
        call_.unsupported("with this path");
      }
    }
    const Value at = ask("follow", {root_, path.bits, path.length});
    call_.refuseIf(at == runtime::kUnusualPath, "with this path");
    return at;
  }

  /// The value as DuckDB writes it; or if it `unquotes`, a string's own characters.
  SqlValue written(const Value& at, bool unquotes) const {
    const Value end = ask("end", {at});
    const Value quotes =
        (emit_.boolean(unquotes) & (emit_.load(kI8, text_.bits + at) == '"')).toUnsigned(kI32);
    const Variable start = emit_.variable(text_.bits + at + quotes);
    const Variable length = emit_.variable(end - at - quotes * 2);
    emit_.ifThen(emit_.callRuntime("kiln_json_is_plain", kI32, {text_.bits, at, end}) == 0, [&] {
      start.set(call_.context.allocateBytes(
          (end - at) * select(quotes == 0, emit_.constant(kI32, runtime::kMostJsonGrowth), 1)));
      const Value stop =
          emit_
              .callRuntime("kiln_json_write", kPtr,
                           {start.get(), text_.bits, at, end, quotes, powersOfTen(call_.context)})
              .to(kI64);
      call_.refuseIf(stop == 0, "of a number in an unusual form");
      length.set((stop - start.get().to(kI64)).to(kI32));
    });
    return SqlValue::string(start.get(), length.get(),
                            text_.facts.range.max * runtime::kMostJsonGrowth, false);
  }

  /// Calls `visit` with each element, if the value is an array; or with each key, if it is an
  /// object.
  void forEachIn(const Value& at, char bracket, FunctionRef<void(const Value&)> visit) const {
    const auto flag = [&](int value) { return emit_.constant(kI32, value); };
    emit_.ifThen(emit_.load(kI8, text_.bits + at) == bracket, [&] {
      const Variable item = emit_.variable(ask("next", {at, flag(1)}));
      emit_.whileLoop(
          [&] { return item.get() >= 0; },
          [&] {
            visit(item.get());
            item.set(ask("next", {bracket == '{' ? ask("value_of_key", {item.get()}) : item.get(),
                                  flag(0)}));
            pollIfLong(call_.context, text_.facts.range.max);
          });
    });
  }

  /// What `make` gives for a value, but NULL if there is none or, unless `keepsNull`, it is null.
  SqlValue ofValue(const Value& at, bool keepsNull, FunctionRef<SqlValue()> make) const {
    const Value word = emit_.callRuntime("kiln_load_word", kI64, {text_.bits + maximum(at, 0)});
    const Bool isNull =
        (at < 0) | (emit_.boolean(!keepsNull) & ((word & 0xFFFF) == ('n' | 'u' << 8)));
    return computeIf(!isNull, make).nullIf(isNull);
  }

 private:
  const FunctionCall& call_;
  Emitter& emit_;
  SqlValue text_;
  Value root_;
};

SqlValue isValidJson(const FunctionCall& call) {
  return SqlValue::boolean(checkJson(call, call[0]) >= 0);
}

SqlValue extractJson(const FunctionCall& call) {
  const Document document(call);
  const bool unquotes = call.name != "json_extract" && call.name != "json_extract_path";
  const auto valueAt = [&](const SqlValue& path) {
    const Value at = document.follow(path);
    return document.ofValue(at, !unquotes, [&] { return document.written(at, unquotes); });
  };
  if (!call[1].type().isNested()) return call.ofType(valueAt(call[1]), call.type);
  if (!call.type.isNested()) call.unsupported();
  std::vector<SqlValue> values;
  for (const Scalar& path : unpackScalars(call.requireLiteral<std::string>(1), call[1].type())) {
    if (isNull(path)) call.unsupported("with a NULL path");
    values.push_back(call.ofType(
        valueAt(literalValue(call.context, path, call[1].type().element())), call.type.element()));
  }
  return packItems(call, values, call.type);
}

SqlValue describeJson(const FunctionCall& call) {
  const Document document(call);
  const Value at = call.args.size() > 1 ? document.follow(call[1]) : document.root();
  if (call.name == "json_exists") return SqlValue::boolean(at >= 0);
  const auto describe = [&] {
    if (call.name == "json_array_length")
      return SqlValue::integer(TypeId::UInt64, document.ask("length", {at}),
                               {0, call[0].facts.range.max});
    if (call.name == "json_type") {
      return labelAt(call.context,
                     {"NULL", "BOOLEAN", "UBIGINT", "BIGINT", "DOUBLE", "DOUBLE", "VARCHAR",
                      "ARRAY", "OBJECT"},
                     Bounded(document.ask("kind", {at}), {0, kJsonObject}));
    }
    GrowingString keys(call, byteCount(call[0]));
    document.forEachIn(at, '{',
                       [&](const Value& key) { keys.appendItem(document.written(key, true)); });
    return keys.value(Type::list(TypeId::Varchar), call[0].facts.range.max);
  };
  return call.ofType(document.ofValue(at, true, describe), call.type);
}

// NOLINTBEGIN(misc-no-recursion): types nest.

/// Converts JSON to a SQL type. What does not fit is an error in a cast, and otherwise NULL.
class Transform {
 public:
  explicit Transform(const FunctionCall& call)
      : call_(call), emit_(call.emitter()), document_(call), isCast_(call.name == "cast") {}

  SqlValue ofRoot() const { return valueAt(document_.root(), call_.type); }

 private:
  SqlValue valueAt(const Value& at, const Type& type) const {
    return document_.ofValue(at, false, [&] {
      if (type == TypeId::Json) return document_.written(at, false).as(type);
      if (type.id() == TypeId::Struct) return structAt(at, type);
      if (type.id() == TypeId::List) return listAt(at, type);
      if (isCast_) return leafAt(at, type);
      return nullOnError(call_.context, type, [&] { return leafAt(at, type); });
    });
  }

  SqlValue structAt(const Value& at, const Type& type) const {
    std::vector<SqlValue> members;
    for (const Field& member : type.members()) {
      const SqlValue key = literalValue(call_.context, member.name, TypeId::Varchar);
      members.push_back(valueAt(document_.ask("member", {at, key.bits, key.length}), member.type)
                            .as(member.type));
    }
    return packItems(call_, members, type);
  }

  SqlValue listAt(const Value& at, const Type& type) const {
    GrowingString list(call_, Bounded(emit_, 64));
    document_.forEachIn(at, '[', [&](const Value& item) {
      list.appendItem(valueAt(item, type.element()).as(type.element()));
    });
    return list.value(type).nullIf(document_.ask("kind", {at}) != kJsonArray);
  }

  /// A value goes by way of the type that its kind has.
  SqlValue leafAt(const Value& at, const Type& type) const {
    const bool isNumber = type.isNumeric() || type == TypeId::Boolean;
    const bool isDate = type == TypeId::Date || type == TypeId::Timestamp || type == TypeId::Time ||
                        type == TypeId::Uuid;
    if (!isNumber && type != TypeId::Varchar && (isCast_ || !isDate))
      call_.unsupported(concat("with ", type.name()));
    const Value kind = document_.ask("kind", {at});
    const SqlValue text = document_.written(at, true);
    const auto cast = [&](const Type& to, const SqlValue& value) {
      return call_.invoke("cast", to, {value});
    };
    MergedValue result(call_.context);
    emit_.block([&](Label done) {
      const auto giveIf = [&](const Bool& condition, FunctionRef<SqlValue()> value) {
        emit_.ifThen(condition, [&] {
          result.assign(cast(type, value()));
          emit_.jump(done);
        });
      };
      if (!isDate) giveIf(kind == kJsonReal, [&] { return cast(TypeId::Double, text); });
      if (isNumber) {
        giveIf(kind == kJsonBoolean, [&] { return SqlValue::boolean(text.length == 4); });
        giveIf((kind == kJsonUnsigned) | (kind == kJsonSigned),
               [&] { return cast(TypeId::Int128, text); });
      }
      if (type != TypeId::Varchar)
        call_.raiseIf(isDate ? kind != kJsonString : kind > kJsonString,
                      concat("Failed to cast the JSON value '{}' to ", type.name()), &text);
      if (isCast_) requireUsualNumber(text, type);
      result.assign(cast(type, text));
    });
    return result.result();
  }

  /// DuckDB's cast of a string within JSON accepts fewer spellings than that of any other.
  void requireUsualNumber(const SqlValue& text, const Type& type) const {
    const Value root = checkJson(call_, text);
    call_.refuseIf((root != 0) | emit_.boolean(type == TypeId::Boolean),
                   "of a string in an unusual form");
    const Value kind = emit_.callRuntime("kiln_json_kind", kI32, {text.bits, text.length, root});
    const Value end = emit_.callRuntime("kiln_json_end", kI32, {text.bits, text.length, root});
    call_.refuseIf((end != text.length) | (emit_.boolean(type.isInteger()) & (kind == kJsonReal)),
                   "of a string in an unusual form");
  }

  const FunctionCall& call_;
  Emitter& emit_;
  Document document_;
  bool isCast_;
};

// NOLINTEND(misc-no-recursion)

SqlValue transformJson(const FunctionCall& call) { return Transform(call).ofRoot(); }

SqlValue fromJson(const FunctionCall& call) {
  return call.type.isText() ? call[0] : transformJson(call);
}

SqlValue toJson(const FunctionCall& call) {
  if (!call[0].type().isText()) call.unsupported();
  const Document checked(call);
  return call[0];
}

}  // namespace

ScalarEmitters jsonFunctions() {
  return KILN_EMITTERS(isValidJson, extractJson, describeJson, transformJson, fromJson, toJson);
}

}  // namespace kiln
