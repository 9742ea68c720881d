#include "QueryEngine/DuckDb/UserCallbacks.h"

#include <array>
#include <cstring>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Codegen/SqlValues/UserFunctions.h"
#include "QueryEngine/DuckDb/FillVector.h"
#include "QueryEngine/Intrinsics/Utf8.h"
#include "QueryEngine/Target/ForeignIr.h"
#include "Shared/Text.h"
#include "kiln/UserCall.h"
#include "kiln/UserCode.h"

namespace kiln {

struct HostUserCode {
  explicit HostUserCode(UserFunctionPtr source) : function(std::move(source)), faults(*function) {
    std::vector<IrType> passed;
    if (function->isAggregate()) passed.push_back(kPtr);
    for (const Type& type : function->parameters) {
      if (type.isString()) passed.push_back(kPtr);
      passed.push_back(passedAs(type));
      if (function->seesNulls) passed.push_back(kI1);
    }
    const auto compile = [&](const char* suffix, IrType gives, std::vector<IrType> takes) {
      return compileForHost(function->code, function->name + suffix, gives, std::move(takes));
    };
    if (!function->isAggregate()) {
      result = compile("", passedAs(function->result), passed);
      return;
    }
    init = compile("_init", kVoid, {kPtr});
    update = compile("_update", kVoid, passed);
    merge = compile("_merge", kVoid, {kPtr, kPtr});
    result = compile("_finish", passedAs(function->result), {kPtr});
  }

  UserFunctionPtr function;
  UserFaults faults;
  HostCode init{}, update{}, merge{}, result{};
};

namespace {

using Words = std::vector<uint64_t>;

uint64_t asWord(const void* address) { return reinterpret_cast<uint64_t>(address); }

uint64_t invokeHost(const HostCode& code, std::span<const uint64_t> arguments) {
  uint64_t result = 0;
  reinterpret_cast<void (*)(const uint64_t*, uint64_t*)>(code.entry)(arguments.data(), &result);
  return result;
}

/// Of a value that is not text.
int bytesInVector(const Type& type) {
  if (type.id() != TypeId::Decimal) return std::max(passedAs(type).bytes(), 1);
  return type.precision() <= 4 ? 2 : type.precision() <= 9 ? 4 : 8;
}

Int128 signExtended(uint64_t word, int bytes) {
  return static_cast<int64_t>(word << (64 - 8 * bytes)) >> (64 - 8 * bytes);
}

/// Appends a row's arguments. False if the function is not to be called, since one is NULL.
bool appendRow(const UserFunction& function, duckdb_data_chunk rows, idx_t row, Words& words) {
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    duckdb_vector vector = DUCK(data_chunk_get_vector)(rows, i);
    const bool isNull = !duck::isValid(DUCK(vector_get_validity)(vector), row);
    if (isNull && !function.seesNulls) return false;
    void* values = DUCK(vector_get_data)(vector);
    if (const Type& type = function.parameters[i]; type.isString()) {
      duckdb_string_t* text = static_cast<duckdb_string_t*>(values) + row;
      words.push_back(asWord(isNull ? "" : DUCK(string_t_data)(text)));
      words.push_back(isNull ? 0 : DUCK(string_t_length)(*text));
    } else {
      const int bytes = bytesInVector(type);
      uint64_t word = 0;
      if (!isNull) std::memcpy(&word, static_cast<char*>(values) + row * bytes, bytes);
      words.push_back(signExtended(word, bytes));
    }
    if (function.seesNulls) words.push_back(isNull ? 1 : 0);
  }
  return true;
}

/// Calls the function that gives the result, and puts that into a vector.
class ResultWriter {
 public:
  explicit ResultWriter(duckdb_vector vector) : vector_(vector) {}

  void writeNull(idx_t row) const {
    DUCK(vector_ensure_validity_writable)(vector_);
    DUCK(validity_set_row_invalid)(DUCK(vector_get_validity)(vector_), row);
  }

  void write(idx_t row, const HostUserCode& code, Words& arguments) {
    const Type& type = code.function->result;
    kiln_call call{};
    arguments.push_back(asWord(&call));
    uint64_t word = 0;
    for (int32_t wanted = code.function->handlesText() ? kFirstRoomBytes : 0;;) {
      if (wanted > std::ssize(room_)) room_.resize(wanted);
      call = {.room = room_.data(), .room_bytes = static_cast<int32_t>(room_.size())};
      word = invokeHost(code.result, arguments);
      const bool hasText = type.isString() && !call.is_null && !call.failed;
      wanted = std::max(call.wanted_bytes, hasText ? static_cast<int32_t>(word) : 0);
      if (room_.empty() || wanted <= std::ssize(room_)) break;
    }
    if (call.failed) throw ExecutionError(code.faults.failed);
    if (call.is_null) return writeNull(row);
    if (type.isString()) {
      if (static_cast<int32_t>(word) < 0 ||
          !runtime::isUtf8(reinterpret_cast<const uint8_t*>(room_.data()), word)) {
        throw ExecutionError(code.faults.notText);
      }
      return DUCK(unsafe_vector_assign_string_element_len)(vector_, row, room_.data(), word);
    }
    if (type.isIntegral()) {
      const Range range = type.range();
      if (!range.contains(range.min < 0 ? signExtended(word, passedAs(type).bytes()) : word))
        throw ExecutionError(code.faults.outOfRange);
    }
    const int bytes = bytesInVector(type);
    std::memcpy(static_cast<char*>(DUCK(vector_get_data)(vector_)) + row * bytes, &word, bytes);
  }

 private:
  duckdb_vector vector_;
  std::vector<char> room_;
};

void runScalar(duckdb_function_info info, duckdb_data_chunk rows, duckdb_vector results) try {
  const HostUserCode& code =
      static_cast<DeclaredFunction*>(DUCK(scalar_function_get_extra_info)(info))->code();
  ResultWriter writer(results);
  Words words;
  for (idx_t row = 0; row < DUCK(data_chunk_get_size)(rows); ++row) {
    words.clear();
    appendRow(*code.function, rows, row, words) ? writer.write(row, code, words)
                                                : writer.writeNull(row);
  }
} catch (const std::exception& error) {
  DUCK(scalar_function_set_error)(info, error.what());
}

/// A group's state in DuckDB's memory. It suits any function that may take the name later.
struct GroupState {
  static GroupState& at(duckdb_aggregate_state state) {
    return *reinterpret_cast<GroupState*>(state);
  }

  /// Calls `work` with the address of an aligned copy, and keeps what it leaves there.
  void open(FunctionRef<void(uint64_t)> work) {
    alignas(16) decltype(bytes) copy;
    std::memcpy(copy.data(), bytes.data(), code->function->stateBytes);
    work(asWord(copy.data()));
    std::memcpy(bytes.data(), copy.data(), code->function->stateBytes);
  }

  void requireCode(const HostUserCode& expected) const {
    if (code != &expected)
      throw ExecutionError(concat(code->function->name, " was replaced while a query ran it"));
  }

  const HostUserCode* code;  ///< Null until it has a row.
  std::array<char, BitcodeAggregate::kMostStateBytes> bytes;
};

void updateGroups(duckdb_function_info info, duckdb_data_chunk rows,
                  duckdb_aggregate_state* states) try {
  const HostUserCode& code =
      static_cast<DeclaredFunction*>(DUCK(aggregate_function_get_extra_info)(info))->code();
  Words words;
  for (idx_t row = 0; row < DUCK(data_chunk_get_size)(rows); ++row) {
    words.resize(1);
    if (!appendRow(*code.function, rows, row, words)) continue;
    GroupState& state = GroupState::at(states[row]);
    const bool isFirst = state.code == nullptr;
    if (isFirst) state = {.code = &code};
    state.requireCode(code);
    state.open([&](uint64_t address) {
      words[0] = address;
      if (isFirst) invokeHost(code.init, words);
      invokeHost(code.update, words);
    });
  }
} catch (const std::exception& error) {
  DUCK(aggregate_function_set_error)(info, error.what());
}

void mergeGroups(duckdb_function_info info, duckdb_aggregate_state* sources,
                 duckdb_aggregate_state* targets, idx_t count) try {
  for (idx_t i = 0; i < count; ++i) {
    GroupState from = GroupState::at(sources[i]);
    GroupState& to = GroupState::at(targets[i]);
    if (from.code == nullptr) continue;
    if (to.code == nullptr) {
      to = from;
      continue;
    }
    to.requireCode(*from.code);
    to.open([&](uint64_t own) {
      from.open([&](uint64_t other) { invokeHost(to.code->merge, std::array{own, other}); });
    });
  }
} catch (const std::exception& error) {
  DUCK(aggregate_function_set_error)(info, error.what());
}

void finishGroups(duckdb_function_info info, duckdb_aggregate_state* states, duckdb_vector results,
                  idx_t count, idx_t offset) try {
  ResultWriter writer(results);
  Words words;
  for (idx_t i = 0; i < count; ++i) {
    GroupState& state = GroupState::at(states[i]);
    if (state.code == nullptr) {
      writer.writeNull(offset + i);
      continue;
    }
    state.open([&](uint64_t address) { writer.write(offset + i, *state.code, words = {address}); });
  }
} catch (const std::exception& error) {
  DUCK(aggregate_function_set_error)(info, error.what());
}

duck::LogicalType declaredType(const Type& type) {
  const Field field{"value", type};
  return duckDbType(type, *arrowSchema({&field, 1})->children[0]);
}

bool registerScalar(duckdb_connection connection, DeclaredFunction& declared) {
  const UserFunction& function = *declared.first;
  const auto owner = duck::own(DUCK(create_scalar_function)(), DUCK(destroy_scalar_function));
  auto* made = owner.get();
  DUCK(scalar_function_set_name)(made, function.name.c_str());
  for (const Type& type : function.parameters)
    DUCK(scalar_function_add_parameter)(made, declaredType(type).get());
  DUCK(scalar_function_set_return_type)(made, declaredType(function.result).get());
  DUCK(scalar_function_set_special_handling)(made);  // A later one of this name may see NULLs.
  DUCK(scalar_function_set_extra_info)(made, &declared, nullptr);
  DUCK(scalar_function_set_function)(made, runScalar);
  return DUCK(register_scalar_function)(connection, made) == DuckDBSuccess;
}

bool registerGrouping(duckdb_connection connection, DeclaredFunction& declared) {
  const UserFunction& function = *declared.first;
  const auto owner = duck::own(DUCK(create_aggregate_function)(), DUCK(destroy_aggregate_function));
  auto* made = owner.get();
  DUCK(aggregate_function_set_name)(made, function.name.c_str());
  for (const Type& type : function.parameters)
    DUCK(aggregate_function_add_parameter)(made, declaredType(type).get());
  DUCK(aggregate_function_set_return_type)(made, declaredType(function.result).get());
  DUCK(aggregate_function_set_extra_info)(made, &declared, nullptr);
  const auto size = [](duckdb_function_info) -> idx_t { return sizeof(GroupState); };
  const auto clear = [](duckdb_function_info, duckdb_aggregate_state state) {
    GroupState::at(state).code = nullptr;
  };
  DUCK(aggregate_function_set_functions)(made, size, clear, updateGroups, mergeGroups,
                                         finishGroups);
  return DUCK(register_aggregate_function)(connection, made) == DuckDBSuccess;
}

}  // namespace

bool DeclaredFunction::fits(const UserFunction& function) const {
  return function.isAggregate() == first->isAggregate() &&
         function.parameters == first->parameters && function.result == first->result;
}

UserFunctionPtr DeclaredFunction::latest() const {
  const std::scoped_lock lock(mutex_);
  return latest_;
}

void DeclaredFunction::replace(const UserFunctionPtr& function) {
  const std::scoped_lock lock(mutex_);
  if (function->serial > latest_->serial) latest_ = function;
}

const HostUserCode& DeclaredFunction::code() {
  const std::scoped_lock lock(mutex_);
  if (!fits(*latest_)) {
    throw InputError(concat(first->name,
                            " was registered again with other types than SQL knows "
                            "it by. Give it another name, or open the database anew"));
  }
  if (compiled_.empty() || compiled_.back()->function != latest_) {
    compiled_.push_back(std::make_shared<HostUserCode>(latest_));
  }
  return *compiled_.back();
}

bool registerWithDuckDb(duckdb_connection connection, DeclaredFunction& function) {
  return (function.first->isAggregate() ? registerGrouping : registerScalar)(connection, function);
}

}  // namespace kiln
