// The time from `Session::interrupt` until the query's caller has control, in each stage.

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <future>
#include <thread>

#include "Shared/Forced.h"
#include "Shared/Stopwatch.h"
#include "Shared/Text.h"
#include "Tests/Stress/Stress.h"
#include "Tests/Support/ScratchFolder.h"

namespace kiln::stress {
namespace {

using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr double kLongestSpanSeconds = 0.25;

struct Stage {
  std::string name;
  std::string query;
  /// Runs before each trial, to forget what the last loaded or compiled. A `#` in the query is
  /// then the trial's number.
  std::string reset;
  Executor executor = Executor::Native;
};

std::vector<Stage> stages(const ScratchFolder& folder) {
  const std::string forget = "RESET VARIABLE plans";
  const std::string crossJoin =
      "SELECT count(*) FROM few a, few b, few c WHERE (a.i + b.i + c.i) % 1000003 = 7";
  // Enough rows to give each thread of a GPU two long strings.
  const std::string pairs =
      " FROM range(1000000) r(n) JOIN texts ON i = n % 32"
      " JOIN (SELECT i AS j, s AS t FROM texts) ON j = n // 32 % 32";
  std::string arms;
  std::string terms = "i";
  for (int i = 0; i < 400; ++i) arms += concat(" WHEN i % 977 < k + ", i, " THEN i * ", i);
  for (int i = 0; i < 250; ++i) terms += concat(" + ", i, " * i");
  return {
      {"kernel: cross join", crossJoin},
      {"kernel: join on one key", "SELECT sum(xor(a.i, b.i)) FROM many a JOIN many b ON a.k = b.k"},
      {"kernel: slow LIKE",
       "SELECT count(*) FROM texts WHERE s || i LIKE '%a_a%' || repeat('a_', 20000) || 'b%'"},
      {"kernel: long strings",
       "SELECT sum(length(replace(repeat(s || i, 20), 'a', 'bc'))) FROM texts"},
      {"kernel: long keys", concat("SELECT count(DISTINCT s), count(DISTINCT t)", pairs)},
      {"kernel: long comparisons", concat("SELECT count(*) FILTER (s < t), min(s), max(t)", pairs)},
      {"kernel: long searches", concat("SELECT sum(strpos(s, right(t, 500000)))", pairs)},
      {"kernel: LIKE on long strings",
       concat("SELECT count(*) FILTER (s LIKE '%a_' || j || '%')", pairs)},
      {"kernel: regular expression",
       concat("SELECT count(*) FILTER (regexp_matches(if(n % 3 = 0, s, t), 'a+[bc]'))", pairs)},
      {"kernel: counting characters", concat("SELECT sum(length(substring(s, j * 9000)))", pairs)},
      {"kernel: trimming", concat("SELECT sum(strlen(trim(s, 'ab' || j)))", pairs)},
      {"kernel: sort of long strings",
       concat("SELECT sum(i) FROM (SELECT i", pairs, " ORDER BY s, t OFFSET 5)")},
      {"kernel: semi join on few keys",
       "SELECT count(*) FILTER (h IN (SELECT hash(i % 64 + 1) * (k + 1 > 0)::INTEGER FROM many)) "
       "FROM many"},
      {"kernel: endless scan",
       "SELECT count(*) FROM range(1000000000000000) r(i) WHERE i * 7 % 1001 = 1"},
      {"kernel: grouping", "SELECT max(n) FROM (SELECT count(*) AS n FROM many GROUP BY h // 3)"},
      {"kernel: sort", "SELECT sum(i) FROM (SELECT i FROM many ORDER BY h OFFSET 5)"},
      {"kernel: sort of text",
       "SELECT sum(i) FROM (SELECT i FROM many ORDER BY 'a long common start' || h OFFSET 5)"},
      {"kernel: window",
       "SELECT max(r) FROM (SELECT sum(i) OVER (ORDER BY h ROWS 9 PRECEDING) AS r FROM many)"},
      {"kernel: median", "SELECT median(h) FROM many GROUP BY k"},
      {"fetching rows", "SELECT i, h, h::VARCHAR FROM many"},
      {"planning", concat("SELECT max(", terms, " + #) FROM few"), forget},
      {"compiling", concat("SELECT max(CASE WHEN i = 0 THEN i // (# + 3)", arms, " END) FROM few"),
       forget},
      {"loading a table", "SELECT max(h), max(i) FROM copied",
       "UPDATE copied SET i = 0 WHERE false"},
      {"reading Parquet", concat("SELECT max(s) FROM '", folder / "#.parquet", "'"), forget},
      {"reading CSV", concat("SELECT max(s) FROM '", folder / "#.csv", "'"), forget},
      {"fallback", crossJoin, forget, Executor::DuckDb},
  };
}

std::string numbered(std::string query, int trial) {
  const size_t mark = query.find('#');
  return mark == std::string::npos ? query : query.replace(mark, 1, std::to_string(trial));
}

/// Compiles and loads ever new kernels on the same device, and checks that nothing stops it.
class Bystander {
 public:
  explicit Bystander(const Setup& setup) : session_(setup.open()) {
    outcome_ = std::async(std::launch::async, [this] {
      bool allAgree = true;
      for (int number = 0; !done_; ++number) {
        std::string value = "i";
        for (int bit = 0; bit < 12; ++bit) {
          value = concat((number >> bit & 1) != 0 ? "abs(" : "-(", value, " - 3)");
        }
        const std::string query = concat("SELECT sum(", value, ") FROM range(1000) r(i)");
        allAgree = agrees(session_, session_.execute(query, {Executor::Native}), query) && allAgree;
      }
      return allAgree;
    });
  }
  ~Bystander() { done_ = true; }

  bool finish() {
    done_ = true;
    return outcome_.get();
  }

 private:
  Session session_;
  std::atomic<bool> done_ = false;
  std::future<bool> outcome_;
};

class Trials {
 public:
  Trials(Session& session, int count) : session_(session), count_(count) {}

  /// Prints a row of the table. False if the session does not work afterwards.
  bool measure(const Stage& stage, const std::string& title) {
    const double lengthMs = warmUp(stage);
    std::vector<double> stopMs;
    double nextMs = 0;
    bool works = true;
    for (int trial = 1; trial <= count_; ++trial) {
      if (const auto ms = interruptAfter(stage, trial, lengthMs * trial / (count_ + 1))) {
        stopMs.push_back(*ms);
      }
      const Stopwatch watch;
      prepare(session_, "SELECT 1");
      nextMs = std::max(nextMs, watch.elapsedMs());
      const std::string query = "SELECT sum(i) FROM few WHERE k = 1";
      works = agrees(session_, session_.execute(query, {Executor::Native}), query) && works;
    }
    std::ranges::sort(stopMs);
    if (stopMs.empty()) stopMs.push_back(0);
    std::printf("%-46s %9.0f %9.2f %9.2f %9.2f\n", title.c_str(), lengthMs,
                stopMs[stopMs.size() / 2], stopMs.back(), nextMs);
    return works;
  }

 private:
  /// The span over which to spread the interrupts: a run of the query, or the start of one.
  double warmUp(const Stage& stage) {
    constexpr double kEndlessSpanMs = 60;
    const bool isKernel = stage.reset.empty();
    double seconds = kLongestSpanSeconds;
    if (isKernel) {  // A query that never ends must have the time to load and compile.
      session_.explain(stage.query);
      const Stopwatch watch;
      session_.explain(stage.query, {.emit = ExplainOptions::Emit::Ir});
      seconds += 6 * watch.elapsedMs() / 1000;
    }
    for (int run = isKernel ? 0 : 1;; ++run) {
      prepare(session_, stage.reset);
      const Stopwatch watch;
      try {
        session_.execute(numbered(stage.query, 0), {stage.executor, seconds});
        if (run > 0) return watch.elapsedMs();
      } catch (const TimeoutError&) {
        return isKernel || stage.executor == Executor::DuckDb ? kEndlessSpanMs : watch.elapsedMs();
      }
    }
  }

  /// Nothing if the query was over by then.
  std::optional<double> interruptAfter(const Stage& stage, int trial, double delayMs) {
    prepare(session_, stage.reset);
    const Stopwatch watch;
    auto ended = std::async(std::launch::async, [&] {
      try {
        const Result result = session_.execute(numbered(stage.query, trial), {stage.executor});
        return watch.elapsedMs();
      } catch (const InterruptedError&) {
        return watch.elapsedMs();
      }
    });
    if (ended.wait_for(Milliseconds(delayMs)) == std::future_status::ready) {
      ended.get();
      return std::nullopt;
    }
    const double requested = watch.elapsedMs();
    do {
      session_.interrupt();  // Again, in case the call had not begun.
    } while (ended.wait_for(Milliseconds(100)) != std::future_status::ready);
    return std::max(0.0, ended.get() - requested);
  }

  Session& session_;
  int count_;
};

}  // namespace

bool measureCancels(const Setup& setup) {
  const int trials = setup.scale < 0.5 ? 2 : 5;
  const ScratchFolder folder;
  Session session = setup.open();
  prepare(session, concat("CREATE TABLE few AS SELECT i, i % 2 AS k FROM range(100000) r(i);"
                          "CREATE TABLE many AS SELECT i, i % 2 AS k, hash(i) AS h FROM range(",
                          setup.scaled(2e7),
                          ") r(i); CREATE TABLE copied AS FROM many;"
                          "CREATE TABLE texts AS SELECT i, repeat('a', 1000000) || 'é' || i AS s "
                          "FROM range(32) r(i);"
                          "CREATE VIEW saved AS SELECT md5(i::VARCHAR) AS s FROM many LIMIT ",
                          setup.scaled(3e6), "; COPY saved TO '", folder / "0.parquet",
                          "'; COPY saved TO '", folder / "0.csv", "'"));
  for (int trial = 1; trial <= trials; ++trial) {
    for (const char* extension : {".parquet", ".csv"}) {
      std::filesystem::create_hard_link(folder / concat(0, extension),
                                        folder / concat(trial, extension));
    }
  }
  session.execute("SELECT max(i), max(k), max(h) FROM many");
  force("plain_strings");  // With a dictionary, most of the work on them would be done only once.
  session.execute("SELECT max(strlen(s)) FROM texts");
  force("");

  std::printf("%s, %d interrupts spread over each span; milliseconds\n%-46s %9s %9s %9s %9s\n",
              session.deviceName().c_str(), trials, "Stage", "Span", "Median", "Longest",
              "Next query");
  Trials runner(session, trials);
  bool works = true;
  for (const Stage& stage : stages(folder)) {
    if (setup.wants(stage.name)) works = runner.measure(stage, stage.name) && works;
  }
  const std::string beside = "kernel: cross join, while others load modules";
  if (!setup.wants(beside)) return works;
  Bystander bystander(setup);
  works = runner.measure(stages(folder).front(), beside) && works;
  return bystander.finish() && works;
}

}  // namespace kiln::stress
