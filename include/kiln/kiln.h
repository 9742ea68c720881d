#pragma once

// Kiln for C99: plans over Arrow data, with no SQL and no DuckDB. See docs/c-api.md.
//
// Texts are UTF-8 and end in a zero, unless they come with a size. No pointer may be null unless
// its function says so. A call that fails leaves its handles usable, and its outputs null or
// released. Any thread may use any handle at any time, except that a run is for one thread at a
// time but for `kiln_run_cancel`. Handles may be freed in any order, and a free takes null too.

// NOLINTBEGIN(modernize-use-using): this is C.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kiln/ArrowDevice.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum kiln_status {
  KILN_OK = 0,
  KILN_INPUT_ERROR = 1,      ///< A malformed plan, array, argument or piece of code.
  KILN_UNSUPPORTED = 2,      ///< Valid input that Kiln, or this device, has no way to run.
  KILN_EXECUTION_ERROR = 3,  ///< The data made a run fail, as by an overflow.
  KILN_OUT_OF_MEMORY = 4,
  KILN_DEVICE_ERROR = 5,  ///< No such GPU, a failure of its driver, or a fork.
  KILN_CANCELLED = 6,
  KILN_TIMED_OUT = 7,
  KILN_INTERNAL_ERROR = 8
} kiln_status;

/// The cause of this thread's latest failure. It lasts until its next one.
const char* kiln_last_error(void);

/// Sets where the whole process's warnings go; null for nowhere. Any thread may call `sink`.
kiln_status kiln_set_log(void (*sink)(void* context, const char* message), void* context);

// Engines.

/// One device, with named tables, functions and a cache of kernels.
typedef struct kiln_engine kiln_engine;

/// Zero is every member's default.
typedef struct kiln_engine_options {
  const char* target;           ///< "auto", "cpu", "gpu" or "gpu:N".
  uint32_t threads;             ///< By default one for each core.
  uint64_t memory_limit_bytes;  ///< By default most of what the device has free.

  /// The host's `CUcontext` in place of `target`, and its `CUstream` for the work of every run.
  /// They must outlive the engine and all that comes of it.
  void* cuda_context;
  void* cuda_stream;

  /// The host's own device memory: both or neither. Many threads call them at once. `allocate`
  /// gives memory aligned to 256 bytes, or null. Work queued on `stream` may still use what is
  /// freed.
  void* (*allocate)(void* allocator, size_t bytes, void* stream);
  void (*deallocate)(void* allocator, void* pointer, size_t bytes, void* stream);
  void* allocator;

  const char* time_zone;  ///< In which TIMESTAMPTZ values have their dates; by default "UTC".
} kiln_engine_options;

/// `options` may be null.
kiln_status kiln_engine_create(const kiln_engine_options* options, kiln_engine** engine);
void kiln_engine_free(kiln_engine* engine);

/// The ordinal of its GPU, or -1 for the CPU.
kiln_status kiln_engine_gpu(const kiln_engine* engine, int32_t* gpu);

// Tables. Each of these takes over `rows`, a stream of struct arrays, even if it fails. Batches in
// host memory are kept without a copy, and must not change.

/// Names the rows, in place of any table of that name.
kiln_status kiln_table_register(kiln_engine* engine, const char* name,
                                struct ArrowArrayStream* rows);
kiln_status kiln_table_register_device(kiln_engine* engine, const char* name,
                                       struct ArrowDeviceArrayStream* rows);
kiln_status kiln_table_append(kiln_engine* engine, const char* name, struct ArrowArrayStream* rows);
kiln_status kiln_table_append_device(kiln_engine* engine, const char* name,
                                     struct ArrowDeviceArrayStream* rows);
/// Frees the table once the runs that read it have ended. It is an error if there is none.
kiln_status kiln_table_drop(kiln_engine* engine, const char* name);

// The host's own functions, which plans call as "user:NAME". See docs/user-code.md.

typedef struct kiln_user_code {
  const char* name;
  const void* code;  ///< LLVM bitcode, or IR as text.
  size_t code_bytes;
  const char* const* parameter_types;  ///< As SQL spells them, like the next.
  size_t parameter_count;
  const char* result_type;
} kiln_user_code;

kiln_status kiln_function_register(kiln_engine* engine, const kiln_user_code* function,
                                   bool sees_nulls);
kiln_status kiln_aggregate_register(kiln_engine* engine, const kiln_user_code* aggregate,
                                    size_t state_bytes);

// Plans.

/// A query over tables that it knows by name. It belongs to no engine.
typedef struct kiln_plan kiln_plan;

/// See docs/plan-json.md.
kiln_status kiln_plan_from_json(const char* json, size_t bytes, kiln_plan** plan);
/// A `substrait.Plan`, as binary or as JSON; see docs/substrait.md.
kiln_status kiln_plan_from_substrait(const void* message, size_t bytes, kiln_plan** plan);
void kiln_plan_free(kiln_plan* plan);

/// Of its result. The texts last as long as the plan, and `type` is as SQL spells it.
kiln_status kiln_plan_column_count(const kiln_plan* plan, size_t* count);
kiln_status kiln_plan_column(const kiln_plan* plan, size_t index, const char** name,
                             const char** type);

/// KILN_UNSUPPORTED if the engine lacks something for the plan; `kiln_last_error` then says what.
/// It reads no data, and needs no table.
kiln_status kiln_plan_check(const kiln_plan* plan, const kiln_engine* engine);

/// A plan for one engine. Each run sees the tables as they are when it starts.
typedef struct kiln_query kiln_query;

/// Loads the columns that the plan uses, and compiles what it can.
kiln_status kiln_query_prepare(kiln_engine* engine, const kiln_plan* plan, kiln_query** query);
void kiln_query_free(kiln_query* query);

// Runs.

/// The parameters and streams for a query, and the means to cancel it. It may run many times.
typedef struct kiln_run kiln_run;

kiln_status kiln_run_create(const kiln_query* query, kiln_run** run);
/// Its results stay valid, and can no longer be cancelled.
void kiln_run_free(kiln_run* run);

/// Each sets a parameter, of which the first, "$1", is 0. When the query runs, the parameter's type
/// must hold the value without loss, except that FLOAT and DOUBLE round.
kiln_status kiln_run_bind_null(kiln_run* run, size_t index);
kiln_status kiln_run_bind_bool(kiln_run* run, size_t index, bool value);
kiln_status kiln_run_bind_int64(kiln_run* run, size_t index, int64_t value);
kiln_status kiln_run_bind_uint64(kiln_run* run, size_t index, uint64_t value);
kiln_status kiln_run_bind_double(kiln_run* run, size_t index, double value);
/// Also for a DECIMAL, such as "-12.50", a DATE, such as "1998-09-02", or an ENUM.
kiln_status kiln_run_bind_text(kiln_run* run, size_t index, const char* text, size_t bytes);
kiln_status kiln_run_bind_timestamp(kiln_run* run, size_t index, int64_t microseconds_since_1970);
kiln_status kiln_run_bind_interval(kiln_run* run, size_t index, int32_t months, int32_t days,
                                   int64_t microseconds);

/// Takes over rows that stand for a table of the plan the next time that it runs.
kiln_status kiln_run_bind_stream(kiln_run* run, const char* table, struct ArrowArrayStream* rows);
kiln_status kiln_run_bind_device_stream(kiln_run* run, const char* table,
                                        struct ArrowDeviceArrayStream* rows);

/// From each start to the last row; 0 for none.
kiln_status kiln_run_set_timeout(kiln_run* run, double seconds);

/// Runs the query until it has its first rows. The others are computed as `rows` is read, and
/// releasing it ends that. A later failure comes from its `get_next` and `get_last_error`:
/// ECANCELED, ETIMEDOUT, ENOMEM or else EIO. It may outlive every handle.
kiln_status kiln_run_stream(kiln_run* run, struct ArrowArrayStream* rows);
/// Runs the query to its end, and gives exactly one batch, complete, in the device's memory.
kiln_status kiln_run_on_device(kiln_run* run, struct ArrowDeviceArrayStream* rows);

/// Stops all that this run does, now and later, and no other run. Not for a signal handler.
kiln_status kiln_run_cancel(kiln_run* run);

// The host's own kernels.

typedef struct kiln_kernel kiln_kernel;

/// The kernel `entry` of LLVM bitcode or text, or of PTX, which only a GPU runs. Code that was
/// compiled before, in this process or another, comes from the cache.
kiln_status kiln_kernel_from_ir(kiln_engine* engine, const void* code, size_t bytes,
                                const char* entry, kiln_kernel** kernel);
kiln_status kiln_kernel_from_ptx(kiln_engine* engine, const char* ptx, size_t bytes,
                                 const char* entry, kiln_kernel** kernel);
void kiln_kernel_free(kiln_kernel* kernel);

/// An x of 0 leaves the choice to Kiln, and a y or z of 0 means 1. On the CPU a block is one
/// thread.
typedef struct kiln_launch {
  uint32_t grid[3];
  uint32_t block[3];
  size_t shared_bytes;
} kiln_launch;

/// The bytes of one argument, which the launch copies. For memory, those of its address.
typedef struct kiln_argument {
  const void* value;
  size_t bytes;
} kiln_argument;

/// Queues the kernel on the device's default stream. Memory that it uses must last until it ends.
kiln_status kiln_kernel_launch(const kiln_kernel* kernel, const kiln_launch* launch,
                               const kiln_argument* arguments, size_t count);
/// Waits for all that is queued there.
kiln_status kiln_kernel_wait(const kiln_kernel* kernel);

/// Memory of an engine's device, for a host that has none of its own.
typedef struct kiln_buffer kiln_buffer;

kiln_status kiln_buffer_create(kiln_engine* engine, size_t bytes, kiln_buffer** buffer);
void kiln_buffer_free(kiln_buffer* buffer);
/// As a kernel takes it.
kiln_status kiln_buffer_address(const kiln_buffer* buffer, uint64_t* address);
/// These two follow the launches before them, and wait.
kiln_status kiln_buffer_write(kiln_buffer* buffer, size_t offset, const void* from, size_t bytes);
kiln_status kiln_buffer_read(const kiln_buffer* buffer, size_t offset, void* to, size_t bytes);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-use-using)
