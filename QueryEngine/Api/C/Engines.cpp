// Engines, with their tables and functions.

#include "QueryEngine/Api/C/Boundary.h"

using namespace kiln;
using namespace kiln::c;

namespace {

class CallbackAllocator final : public Allocator {
 public:
  explicit CallbackAllocator(const kiln_engine_options& options) : options_(options) {}

  void* allocate(size_t bytes, void* stream) override {
    return options_.allocate(options_.allocator, bytes, stream);
  }
  void deallocate(void* pointer, size_t bytes, void* stream) noexcept override {
    options_.deallocate(options_.allocator, pointer, bytes, stream);
  }

 private:
  kiln_engine_options options_;
};

RuntimeOptions runtimeOptions(const kiln_engine_options& given) {
  if ((given.allocate == nullptr) != (given.deallocate == nullptr)) {
    throw InputError("An allocator needs both `allocate` and `deallocate`");
  }
  return {
      .target = given.target != nullptr ? given.target : "auto",
      .threads = given.threads,
      .memoryLimitBytes = given.memory_limit_bytes,
      .cudaContext = given.cuda_context,
      .cudaStream = given.cuda_stream,
      .allocator = given.allocate != nullptr ? std::make_shared<CallbackAllocator>(given) : nullptr,
      .timeZone = given.time_zone != nullptr ? given.time_zone : "UTC"};
}

template <typename Stream>
kiln_status giveRows(void (Runtime::*method)(std::string_view, ArrowInput) const,
                     kiln_engine* engine, const char* name, Stream* rows) {
  return guarded([&] {
    ArrowInput input = takeOver(rows);
    (required(engine, "engine").runtime.*method)(text(name, "name"), std::move(input));
  });
}

template <typename Code, typename Last>
Code userCode(const kiln_user_code& given, Last last) {
  std::vector<std::string> parameters;
  for (size_t i = 0; i < given.parameter_count; ++i) {
    const char* const* types = &required(given.parameter_types, "parameter_types");
    parameters.push_back(text(types[i], "parameter_types[i]"));
  }
  return {text(given.name, "name"), std::string(bytesAt(given.code, given.code_bytes, "code")),
          std::move(parameters), text(given.result_type, "result_type"), last};
}

}  // namespace

kiln_status kiln_engine_create(const kiln_engine_options* options, kiln_engine** engine) {
  return create(engine, "engine", [&] {
    return Runtime(runtimeOptions(options != nullptr ? *options : kiln_engine_options{}));
  });
}

void kiln_engine_free(kiln_engine* engine) { delete engine; }

kiln_status kiln_engine_gpu(const kiln_engine* engine, int32_t* gpu) {
  return guarded(
      [&] { required(gpu, "gpu") = required(engine, "engine").runtime.device().info().index; });
}

kiln_status kiln_table_register(kiln_engine* engine, const char* name, ArrowArrayStream* rows) {
  return giveRows(&Runtime::registerTable, engine, name, rows);
}

kiln_status kiln_table_register_device(kiln_engine* engine, const char* name,
                                       ArrowDeviceArrayStream* rows) {
  return giveRows(&Runtime::registerTable, engine, name, rows);
}

kiln_status kiln_table_append(kiln_engine* engine, const char* name, ArrowArrayStream* rows) {
  return giveRows(&Runtime::append, engine, name, rows);
}

kiln_status kiln_table_append_device(kiln_engine* engine, const char* name,
                                     ArrowDeviceArrayStream* rows) {
  return giveRows(&Runtime::append, engine, name, rows);
}

kiln_status kiln_table_drop(kiln_engine* engine, const char* name) {
  return guarded([&] {
    const std::string table = text(name, "name");
    if (!required(engine, "engine").runtime.dropTable(table))
      throw InputError("There is no table \"" + table + '"');
  });
}

kiln_status kiln_function_register(kiln_engine* engine, const kiln_user_code* function,
                                   bool sees_nulls) {
  return guarded([&] {
    required(engine, "engine")
        .runtime.registerFunction(
            userCode<BitcodeFunction>(required(function, "function"), sees_nulls));
  });
}

kiln_status kiln_aggregate_register(kiln_engine* engine, const kiln_user_code* aggregate,
                                    size_t state_bytes) {
  return guarded([&] {
    required(engine, "engine")
        .runtime.registerAggregate(
            userCode<BitcodeAggregate>(required(aggregate, "aggregate"), state_bytes));
  });
}
