/* Kiln from C: registers a table and an aggregate, streams the rows of a plan, and cancels another.
 *
 *     cc -std=c99 CApi.c $(pkg-config --cflags --libs kiln) -pthread -o example
 *     ./example [auto|cpu|gpu]
 */
#define _POSIX_C_SOURCE 200809L

#include <inttypes.h>
#include <kiln/kiln.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROWS = 4000000 };

static void fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(kiln_status status) {
  if (status != KILN_OK) fail(kiln_last_error());
}

/* The table: one batch of a BIGINT column. An Arrow library would write all this. */

static int64_t values[ROWS];

static void release_schema(struct ArrowSchema* schema) { schema->release = NULL; }
static void release_array(struct ArrowArray* array) { array->release = NULL; }
static void release_stream(struct ArrowArrayStream* stream) { stream->release = NULL; }

static int get_schema(struct ArrowArrayStream* stream, struct ArrowSchema* out) {
  static struct ArrowSchema column = {.format = "l", .name = "n", .release = release_schema};
  static struct ArrowSchema* columns[] = {&column};
  (void)stream;
  *out = (struct ArrowSchema){
      .format = "+s", .n_children = 1, .children = columns, .release = release_schema};
  return 0;
}

static int get_next(struct ArrowArrayStream* stream, struct ArrowArray* out) {
  static const void* buffers[] = {NULL, values};
  static struct ArrowArray column = {
      .length = ROWS, .n_buffers = 2, .buffers = buffers, .release = release_array};
  static struct ArrowArray* columns[] = {&column};
  *out = (struct ArrowArray){
      .length = ROWS, .n_buffers = 1, .buffers = buffers, .n_children = 1, .children = columns};
  if (stream->private_data == NULL) out->release = release_array;
  stream->private_data = values; /* The next call ends the stream. */
  return 0;
}

/* SELECT n FROM numbers WHERE n >= $1 */
static const char large_numbers[] =
    "{\"version\": 1,"
    " \"tables\": [{\"name\": \"numbers\", \"columns\": [{\"name\": \"n\", \"type\": "
    "\"BIGINT\"}]}],"
    " \"columns\": [{\"name\": \"n\", \"type\": \"BIGINT\"}],"
    " \"root\": {\"op\": \"Filter\","
    "   \"conditions\": [{\"call\": \">=\", \"type\": \"BOOLEAN\","
    "     \"args\": [{\"column\": 0}, {\"call\": \"$1\", \"type\": \"BIGINT\", \"args\": []}]}],"
    "   \"inputs\": [{\"op\": \"Scan\", \"table\": 0,"
    "     \"columns\": [{\"field\": 0, \"column\": 0}]}]},"
    " \"outputs\": [{\"name\": \"n\", \"column\": 0}]}";

/* SELECT squares(i) FROM range($COUNT) t(i) */
static const char squares_of_range[] =
    "{\"version\": 1, \"tables\": [],"
    " \"columns\": [{\"name\": \"i\", \"type\": \"BIGINT\"}, {\"name\": \"s\", \"type\": "
    "\"BIGINT\"}],"
    " \"root\": {\"op\": \"Aggregate\","
    "   \"functions\": [{\"column\": 1, \"name\": \"user:squares\", \"args\": [{\"column\": 0}]}],"
    "   \"inputs\": [{\"op\": \"Series\", \"column\": 0, \"start\": 0, \"step\": 1,"
    "     \"count\": %" PRId64
    "}]},"
    " \"outputs\": [{\"name\": \"s\", \"column\": 1}]}";

/* A sum of squares that wraps around. `clang -O2 -emit-llvm -c` makes the like from C. */
static const char squares_ir[] =
    "define void @squares_init(ptr %sum) { store i64 0, ptr %sum  ret void }"
    "define void @squares_update(ptr %sum, i64 %x) {"
    "  %old = load i64, ptr %sum  %square = mul i64 %x, %x  %new = add i64 %old, %square"
    "  store i64 %new, ptr %sum  ret void }"
    "define void @squares_merge(ptr %sum, ptr %other) {"
    "  %old = load i64, ptr %sum  %more = load i64, ptr %other  %new = add i64 %old, %more"
    "  store i64 %new, ptr %sum  ret void }"
    "define i64 @squares_finish(ptr %sum) { %result = load i64, ptr %sum  ret i64 %result }";

static kiln_run* prepare(kiln_engine* engine, const char* json) {
  kiln_plan* plan;
  kiln_query* query;
  kiln_run* run;
  check(kiln_plan_from_json(json, strlen(json), &plan));
  check(kiln_plan_check(plan, engine));
  check(kiln_query_prepare(engine, plan, &query));
  check(kiln_run_create(query, &run));
  kiln_query_free(query);
  kiln_plan_free(plan);
  return run;
}

static kiln_run* prepare_squares(kiln_engine* engine, int64_t count) {
  char json[sizeof squares_of_range + 20];
  snprintf(json, sizeof json, squares_of_range, count);
  return prepare(engine, json);
}

/* Reads a result of one BIGINT column, a batch at a time, and frees the run. */
static void print_total(kiln_run* run) {
  struct ArrowArrayStream stream;
  int64_t rows = 0, batches = 0, total = 0;
  check(kiln_run_stream(run, &stream));
  for (;; ++batches) {
    struct ArrowArray batch;
    if (stream.get_next(&stream, &batch) != 0) fail(stream.get_last_error(&stream));
    if (batch.release == NULL) break;
    const int64_t* column = batch.children[0]->buffers[1];
    for (int64_t i = 0; i < batch.length; ++i) total += column[batch.children[0]->offset + i];
    rows += batch.length;
    batch.release(&batch);
  }
  printf("rows %" PRId64 ", total %" PRId64 ", batches %" PRId64 "\n", rows, total, batches);
  stream.release(&stream);
  kiln_run_free(run);
}

static void* cancel_soon(void* run) {
  nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
  check(kiln_run_cancel(run));
  return NULL;
}

int main(int count, char** arguments) {
  kiln_engine* engine;
  int32_t gpu;
  check(kiln_engine_create(&(kiln_engine_options){.target = count > 1 ? arguments[1] : NULL},
                           &engine));
  check(kiln_engine_gpu(engine, &gpu));
  printf("on the %s\n", gpu < 0 ? "CPU" : "GPU");

  for (int64_t i = 0; i < ROWS; ++i) values[i] = i;
  struct ArrowArrayStream table = {
      .get_schema = get_schema, .get_next = get_next, .release = release_stream};
  check(kiln_table_register(engine, "numbers", &table));
  kiln_run* large = prepare(engine, large_numbers);
  check(kiln_run_bind_int64(large, 0, 1000));
  print_total(large);

  const kiln_user_code squares = {.name = "squares",
                                  .code = squares_ir,
                                  .code_bytes = strlen(squares_ir),
                                  .parameter_types = (const char*[]){"BIGINT"},
                                  .parameter_count = 1,
                                  .result_type = "BIGINT"};
  check(kiln_aggregate_register(engine, &squares, sizeof(int64_t)));

  kiln_run* endless = prepare_squares(engine, INT64_C(1) << 52);
  struct ArrowArrayStream never;
  pthread_t canceller;
  if (pthread_create(&canceller, NULL, cancel_soon, endless) != 0) fail("No thread");
  if (kiln_run_stream(endless, &never) != KILN_CANCELLED) fail("The run was not cancelled");
  pthread_join(canceller, NULL);
  printf("cancelled\n");
  kiln_run_free(endless);

  print_total(prepare_squares(engine, 1000));
  kiln_engine_free(engine);
  return 0;
}
