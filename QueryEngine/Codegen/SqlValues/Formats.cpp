// `format` and `printf`, whose format must be a constant.

#include <regex>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Codegen/SqlValues/Strings.h"
#include "QueryEngine/Codegen/SqlValues/TextBuilder.h"

namespace kiln {
namespace {

/// How one value is written.
struct Spec {
  std::string fill = " ";
  char align = 0;
  bool showsPlus = false;
  bool padsWithZeros = false;
  bool groupsDigits = false;
  int width = 0;
  int precision = -1;
  char letter = 0;
};

class Formatter {
 public:
  explicit Formatter(const FunctionCall& call) : call_(call), emit_(call.emitter()) {}

  SqlValue format() {
    static const std::regex kBraces(
        R"(\{(\d{0,3})(?::(?:([ -z]?)([<^>]))?(\+?)(0?)([1-9]\d{0,2})?(,?)(?:\.(\d\d?))?([dfsx]?))?\})");
    static const std::regex kPercent(
        R"(%()()(-?)(\+?)(0?)([1-9]\d{0,2})?(,?)(?:\.(\d\d?))?([difsx]))");
    const bool isPrintf = call_.name == "printf";
    const auto& text = call_.requireLiteral<std::string>(0);
    for (size_t at = 0; at < text.size();) {
      const size_t mark = std::min(text.find_first_of(isPrintf ? "%" : "{}", at), text.size());
      const bool isDoubled = mark + 1 < text.size() && text[mark + 1] == text[mark];
      if (mark > at || isDoubled)
        parts_.push_back(constant(text.substr(at, mark - at + (isDoubled ? 1 : 0))));
      at = mark + (isDoubled ? 2 : 0);
      if (isDoubled || at == text.size()) continue;
      std::cmatch field;
      require(std::regex_search(text.c_str() + at, field, isPrintf ? kPercent : kBraces,
                                std::regex_constants::match_continuous));
      addField(field, isPrintf);
      at += field.length();
    }
    return parts_.empty() ? constant("") : concatenate(call_, parts_);
  }

 private:
  void require(bool condition) const {
    if (!condition) call_.unsupported("with this format");
  }

  SqlValue constant(const std::string& text) const {
    return literalValue(call_.context, text, TypeId::Varchar);
  }

  void addField(const std::cmatch& field, bool isPrintf) {
    const auto has = [&](int group) { return field.length(group) > 0; };
    const auto number = [&](int group, int otherwise) {
      return has(group) ? std::stoi(field[group]) : otherwise;
    };
    Spec spec{has(2) ? field.str(2) : " ",
              field.str(3)[0],
              has(4),
              has(5),
              has(7),
              number(6, 0),
              number(8, -1),
              field.str(9)[0]};
    if (isPrintf) spec.align = has(3) ? '<' : (spec.padsWithZeros ? '\0' : '>');
    isNumbered_ |= has(1);
    const size_t position = 1 + (has(1) ? number(1, 0) : next_++);
    require(position < call_.args.size() && !(isNumbered_ && next_ > 0) &&
            !(spec.padsWithZeros && spec.align != 0));
    const SqlValue& value = call_[position];
    if (value.type().isNumeric()) return addNumber(value, spec);
    require((spec.letter == 0 || spec.letter == 's') && !spec.showsPlus && !spec.padsWithZeros &&
            !spec.groupsDigits && spec.precision < 0);
    require(value.type().isText() || (value.type() == TypeId::Boolean && spec.letter == 0));
    addPadded({decode(call_.context, call_.invoke("cast", TypeId::Varchar, {value}))}, spec, '<');
  }

  void addNumber(const SqlValue& value, const Spec& spec) {
    const bool isFloat = value.type() == TypeId::Double;
    require(isFloat || value.type() == TypeId::Int64);
    if (isFloat) call_.refuseIf(!isFinite(value.bits), "of NaN or an infinity");
    const Bool isNegative = (isFloat ? value.bits.bitcast(kI64) : value.bits) < 0;
    SqlValue digits = isFloat ? digitsOfFloat(floatIntrinsic("llvm.fabs", value.bits), spec)
                              : digitsOfInteger(Bounded(value), spec);
    if (spec.groupsDigits) {
      TextBuilder text(call_);
      text.add(digits.facts.range.max * 4 / 3 + 1, [&](const Value& to) {
        return emit_.callRuntime("kiln_group_digits", kPtr, {to, digits.bits, digits.length});
      });
      digits = text.finish();
    }
    const Bounded start(!isNegative);
    const SqlValue sign =
        sliceBytes(constant("-+"), start, spec.showsPlus ? start + 1 : Bounded(emit_, 1));
    if (!spec.padsWithZeros) return addPadded({sign, digits}, spec, '>');
    require(!spec.groupsDigits);
    parts_.insert(parts_.end(),
                  {sign, repeated("0", -byteCount(sign) - byteCount(digits) + spec.width), digits});
  }

  SqlValue digitsOfInteger(const Bounded& value, const Spec& spec) const {
    require(spec.precision < 0 && spec.letter != 'f' && spec.letter != 's');
    const Bounded magnitude = maximum(value, -value).within({0, UINT64_MAX});
    TextBuilder text(call_);
    if (spec.letter != 'x') {
      text.digits(magnitude, 1);
    } else {
      require(!spec.groupsDigits);
      call_.refuseIf(value < 0, "of a negative number in hexadecimal");
      text.add(16, [&](const Value& to) {
        return emit_.callRuntime("kiln_write_hex", kPtr,
                                 {to, magnitude.as(kI64), emit_.constant(kI32, 1)});
      });
    }
    return text.finish();
  }

  SqlValue digitsOfFloat(const Value& magnitude, const Spec& spec) const {
    constexpr int kMostDecimals = 19;
    if (spec.letter == 0 && spec.precision < 0 && !spec.groupsDigits) {
      return call_.invoke("cast", TypeId::Varchar, {SqlValue::floating(TypeId::Double, magnitude)});
    }
    require(spec.letter == 'f' && spec.precision <= kMostDecimals);
    call_.refuseIf(magnitude >= INT64_MAX, "of so large a number");
    TextBuilder text(call_);
    text.add(2 * kMostDecimals + 2, [&](const Value& to) {
      return emit_.callRuntime(
          "kiln_write_fixed", kPtr,
          {to, magnitude, emit_.constant(kI32, spec.precision < 0 ? 6 : spec.precision)});
    });
    return text.finish();
  }

  SqlValue repeated(const std::string& fill, const Bounded& count) const {
    const Bounded size = maximum(count, 0);
    return sliceBytes(constant(std::string(static_cast<size_t>(size.range().max), fill[0])),
                      Bounded(emit_, 0), size);
  }

  void addPadded(const std::vector<SqlValue>& texts, const Spec& spec, char usual) {
    const char align = spec.align != 0 ? spec.align : usual;
    Bounded spare(emit_, spec.width);
    for (size_t i = 0; i < texts.size() && spec.width > 0; ++i)
      spare = maximum(spare - characterCount(call_.context, texts[i]), 0);
    const Bounded before = align == '>' ? spare : spare / 2;
    if (spec.width > 0 && align != '<') parts_.push_back(repeated(spec.fill, before));
    parts_.insert(parts_.end(), texts.begin(), texts.end());
    if (spec.width > 0 && align != '>')
      parts_.push_back(repeated(spec.fill, align == '<' ? spare : spare - before));
  }

  const FunctionCall& call_;
  Emitter& emit_;
  std::vector<SqlValue> parts_;
  size_t next_ = 0;
  bool isNumbered_ = false;
};

SqlValue formatValues(const FunctionCall& call) { return Formatter(call).format(); }

}  // namespace

ScalarEmitters formatFunctions() { return KILN_EMITTERS(formatValues); }

}  // namespace kiln
