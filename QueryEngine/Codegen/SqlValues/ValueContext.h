#pragma once

#include <string>
#include <string_view>

#include <optional>
#include <span>
#include "QueryEngine/Codegen/SqlValues/SqlValue.h"
#include "QueryEngine/Plan/HostValues.h"

namespace kiln {

/// A call that DuckDB works out for the values that it refuses.
struct RareCall {
  ExprPtr written;
  std::string reason;
  Type argumentType;  ///< Of a string with its arguments.
  ExprPtr attempt;    ///< From a column of those: a struct of its value, or NULL if it fails.
  Facts result;       ///< What the code after it relies on.
  bool mayFail = false;
};

/// What code for one row can ask of the kernel that it is part of.
class ValueContext {
 public:
  virtual ~ValueContext() = default;

  virtual Emitter& emitter() = 0;

  /// The call that is being emitted, which DuckDB takes over if it refuses a value.
  const Expr* currentCall = nullptr;
  /// Its arguments, for the message of an error, where they are known and none is NULL.
  std::span<const SqlValue> currentArguments;

  /// A constant that is passed as an argument, and so is no part of the kernel's code. For a float
  /// type, `bits` is its bit pattern. Usable anywhere in the kernel.
  virtual Value argument(IrType type, Int128 bits) = 0;
  /// The address of a read-only copy of `bytes` in `DeviceMemory`. Usable anywhere in the kernel.
  virtual Value constantBytes(std::string_view bytes) = 0;

  /// A value that each run supplies, and that is not NULL. Usable anywhere in the kernel.
  virtual SqlValue parameter(size_t index, const Type& type) = 0;
  virtual const UserFunctions& userFunctions() const = 0;

  /// Room for a string of `length` (kI32) bytes, which lasts to the end of the row, and
  /// if it is stored, as long as the query.
  virtual Value allocateBytes(const Value& length) = 0;

  /// Emits `body`, after which the room of the strings that it has made is used again, unless it
  /// has stored one. If it has made just one, the next that is no longer starts at its address.
  virtual void withPassingStrings(FunctionRef<void()> body) = 0;

  /// Where `condition` holds, fails the query with an `ExecutionError` and abandons the row, so
  /// code after this may assume that it does not. A "{}" in `message` stands for `culprit`.
  virtual void raiseIf(const Bool& condition, std::string message,
                       const SqlValue* culprit = nullptr) = 0;
  /// Emits `body`, but what it raises jumps to `onError` instead of failing the query.
  virtual void catchErrors(Label onError, FunctionRef<void()> body) = 0;

  /// Where `condition` holds, fails the query with an `UnsupportedError`, which `catchErrors` does
  /// not catch: for a rare value that Kiln has no exact code for.
  virtual void refuseIf(const Bool& condition, std::string reason) = 0;
  /// Whether the next two may be used.
  virtual bool answersRareValues() const = 0;
  /// Emits `body`, but what it refuses jumps to `onRefusal`. Gives the reason, if it may do so.
  virtual std::string catchRefusals(Label onRefusal, FunctionRef<void()> body) = 0;
  /// The address of a byte, 0 if the call fails, and then its value as an item. Until DuckDB has
  /// given that, it abandons the row. An answer that breaks the call's facts is a refusal.
  virtual Value askFor(RareCall call, const SqlValue& arguments) = 0;

  /// Soon after the query was stopped or has failed, this abandons the row. It is cheap, and
  /// belongs in each loop whose length depends on data.
  virtual void poll() = 0;
  /// Notes a pass over at most so many bytes, and emits a poll for each kBytesPerPoll of those.
  virtual void countPass(Int128 mostBytes) = 0;
  /// When all threads of a GPU read this much, each in another place, it takes under a millisecond.
  static constexpr int kBytesPerPoll = 512;

  /// Reads one row (an unsigned integer, in range) of a column. Strings stay coded if they are.
  virtual SqlValue load(const ColumnPtr& column, const Value& row) = 0;

  /// The value of `function` for a coded value that is not NULL. It is generated into another
  /// kernel, with a context of its own, which runs first and calls it for each entry of the
  /// dictionary, which here may be of any type. What it raises fails the query only if a row gets
  /// here with that entry. It may use nothing of this kernel.
  virtual SqlValue perEntry(const SqlValue& coded,
                            FunctionRef<SqlValue(ValueContext&, const SqlValue&)> function) = 0;

  /// The same, but the first row that gets here with an entry works it out for the later ones.
  /// Nothing, and nothing is emitted, where that does not pay.
  virtual std::optional<SqlValue> perUsedEntry(
      const SqlValue& coded, FunctionRef<SqlValue(ValueContext&, const SqlValue&)> function) = 0;

  /// The value of `expr`, whose only column has the value `coded`, from the query's
  /// `ForeignEvaluator`.
  /// @throws UnsupportedError  There is none, or it refuses.
  /// @param written  The part of the query that this delegates.
  virtual SqlValue evaluateExternally(const Expr& expr, const SqlValue& coded,
                                      const Expr& written) = 0;

  /// How many rows the kernel's source has; 0 if that shows only when the query runs.
  virtual uint64_t knownRows() = 0;

  /// See `QueryInput::timeZone`.
  virtual const std::string& timeZone() const = 0;
};

}  // namespace kiln
