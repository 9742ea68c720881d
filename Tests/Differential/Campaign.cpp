#include "Tests/Differential/Campaign.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <set>

#include "Shared/Stopwatch.h"
#include "Shared/Text.h"
#include "Tests/Differential/Judge.h"
#include "Tests/Differential/Queries.h"
#include "Tests/Differential/Shrink.h"

namespace kiln::differential {
namespace {

constexpr size_t kMaxJobs = 256;
/// A process that spends longer on one case is taken to hang.
constexpr unsigned kHangSeconds = 90;
/// After the campaign's end, for the cases that have begun.
constexpr double kGraceSeconds = 4;
constexpr double kReportSeconds = 30;

/// In the order of `Verdict`.
constexpr std::array kVerdictNames{
    "same rows",        "both empty", "both fail",       "fall back",         "no oracle",
    "skipped as empty", "OTHER ROWS", "ONLY KILN FAILS", "ONLY DUCKDB FAILS", "CRASHES"};

using Counts = std::array<std::atomic<uint64_t>, kVerdictNames.size()>;

uint64_t judgedOf(const Counts& counts) {
  uint64_t judged = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    const auto verdict = static_cast<Verdict>(i);
    if (verdict != Verdict::NoOracle && verdict != Verdict::Skipped) judged += counts[i];
  }
  return judged;
}

/// In memory that all the processes share.
struct Board {
  struct Reason {
    std::atomic<uint64_t> hash;
    std::atomic<uint64_t> count;
    std::array<char, 100> text;
  };

  std::atomic<uint64_t> seedsTaken;
  std::atomic<uint64_t> faults;
  Counts all;
  Counts analytic;
  std::array<CaseNumber, kMaxJobs> current;
  std::array<Reason, 256> reasons;  ///< Why queries were not compared.
};

/// Runs `work` in a new process, which ends when this one does.
pid_t spawn(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    _exit(1);
  }
  _exit(0);
}

/// Whether `work` crashes or hangs, in a process of its own.
bool crashes(const std::function<void()>& work) {
  const pid_t child = spawn([&] {
    close(STDERR_FILENO);
    alarm(kHangSeconds);
    work();
  });
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status);
}

void print(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

class Runner {
 public:
  explicit Runner(const Campaign& campaign)
      : campaign_(campaign),
        board_(*new (mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Board{}) {}

  bool run() {
    std::vector<pid_t> workers;
    for (size_t job = 0; job < std::min<size_t>(campaign_.jobs, kMaxJobs); ++job) {
      workers.push_back(spawn([&] { work(job); }));
    }
    double nextReport = kReportSeconds;
    while (std::ranges::count(workers, 0) < std::ssize(workers) &&
           seconds() < campaign_.seconds + kGraceSeconds) {
      if (seconds() >= nextReport) {
        printCounts("So far", board_.all);
        nextReport += kReportSeconds;
      }
      int status = 0;
      const pid_t ended = waitpid(-1, &status, WNOHANG);
      if (ended <= 0) {
        usleep(20'000);
        continue;
      }
      const size_t job = std::ranges::find(workers, ended) - workers.begin();
      if (WIFEXITED(status) && WEXITSTATUS(status) != 0) {  // As after a sanitizer's report.
        ++board_.faults;
        print(concat("# A PROCESS FAILED: ", describe(board_.current[job]), '\n'));
      }
      workers[job] = !WIFSIGNALED(status) ? 0 : spawn([&] {
        reportCrash(job, WTERMSIG(status));
        work(job);
      });
    }
    for (size_t job = 0; job < workers.size(); ++job) {
      if (workers[job] == 0) continue;
      kill(workers[job], SIGKILL);
      print(concat("# Unfinished: ", describe(board_.current[job]), '\n'));
    }
    summarize();
    return board_.faults == 0 && board_.all[0] > 0;
  }

 private:
  double seconds() const { return watch_.elapsedMs() / 1000; }

  SessionOptions sessionOptions(size_t job) const {
    return {.target = campaign_.target,
            .threads = std::array{2U, 1U, 3U, 5U}[job % 4],
            .memoryLimitBytes = campaign_.memoryLimitBytes};
  }

  static std::string describe(const CaseNumber& number) {
    return concat("seed ", number.seed, ", query ", number.query, ", variant ", number.variant);
  }

  void work(size_t job) {
    Judge judge(sessionOptions(job));
    CaseNumber& number = board_.current[job];
    for (uint64_t taken = 0; (taken = board_.seedsTaken++) < campaign_.seeds;) {
      for (unsigned query = 0; query < campaign_.queriesPerSeed; ++query) {
        for (unsigned variant = 0; variant < campaign_.variants; ++variant) {
          if (seconds() >= campaign_.seconds || judgedOf(board_.all) >= campaign_.count) return;
          number = {campaign_.firstSeed + taken, query, variant};
          if (!runCase(judge, number)) break;
        }
      }
    }
  }

  /// Whether more variants are worth running.
  bool runCase(Judge& judge, const CaseNumber& number) {
    const Case tested = generateCase(number, campaign_.analyticPercent);
    if (number.variant == 0) variants_.clear();
    if (!variants_.insert(tested.query.str()).second) return true;
    const auto examine = [&](const Case& candidate) {
      alarm(kHangSeconds);
      return judge.judge(candidate);
    };
    alarm(kHangSeconds);
    const Finding finding = judge.judge(tested, number.query % 5 != 0);
    count(tested, finding.verdict);
    if (isFault(finding.verdict)) {
      report(number, tested, finding, examine);
    } else if (finding.verdict == Verdict::FallsBack || finding.verdict == Verdict::NoOracle) {
      noteReason(finding.details);
      if (campaign_.verbose)
        print(concat("# ", describe(number), ": ", finding.details.substr(0, 200), '\n',
                     tested.query.str(), "\n\n"));
    }
    return !isFault(finding.verdict);
  }

  void count(const Case& tested, Verdict verdict) {
    ++board_.all[static_cast<size_t>(verdict)];
    if (tested.isAnalytic) ++board_.analytic[static_cast<size_t>(verdict)];
  }

  void reportCrash(size_t job, int signal) {
    const CaseNumber number = board_.current[job];
    const Case tested = generateCase(number, campaign_.analyticPercent);
    if (crashes([&] { Judge(sessionOptions(job)).runOnlyInDuckDb(tested); })) {
      count(tested, Verdict::NoOracle);
      return noteReason("DuckDB crashes");
    }
    count(tested, Verdict::Crashes);
    const Finding crash{Verdict::Crashes, signal == SIGALRM ? "It hangs" : strsignal(signal)};
    report(number, tested, crash, [&](const Case& candidate) {
      const bool again = crashes([&] { Judge(sessionOptions(job)).judge(candidate); });
      return again ? crash : Finding{Verdict::SameRows};
    });
  }

  void report(const CaseNumber& number, const Case& tested, Finding finding,
              const std::function<Finding(const Case&)>& examine) {
    const std::string title = concat("# ", kVerdictNames[static_cast<size_t>(finding.verdict)],
                                     " on ", campaign_.target, ": ", describe(number));
    if (++board_.faults > campaign_.faultsShown) {
      return print(
          concat(title, ": ", finding.details.substr(0, finding.details.find('\n')), '\n'));
    }
    const double end = std::min(seconds() + campaign_.shrinkSeconds, campaign_.seconds);
    const Case small = shrink(tested, [&](const Case& candidate) {
      if (seconds() >= end) return false;
      Finding again = examine(candidate);
      if (again.verdict != finding.verdict) return false;
      finding = std::move(again);
      return true;
    });
    std::string comment = title + "\n# ";
    for (const char c : finding.details.substr(0, 1200)) comment += c == '\n' ? "\n# " : concat(c);
    print(concat(comment, '\n', small.toTestFile(), '\n'));
  }

  void noteReason(const std::string& details) {
    const std::string text = details.substr(0, std::min<size_t>(details.find('\n'), 70));
    const uint64_t hash = std::hash<std::string>()(text) | 1;
    for (Board::Reason& reason : board_.reasons) {
      uint64_t known = 0;
      if (reason.hash.compare_exchange_strong(known, hash)) {
        text.copy(reason.text.data(), text.size());
      } else if (known != hash) {
        continue;
      }
      ++reason.count;
      return;
    }
  }

  static void printCounts(const char* title, const Counts& counts) {
    const uint64_t judged = judgedOf(counts);
    std::string parts;
    for (size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] > 0) parts += concat(", ", counts[i].load(), ' ', kVerdictNames[i]);
    }
    if (judged == 0) return;
    const double fallen = counts[static_cast<size_t>(Verdict::FallsBack)];
    print(concat("# ", title, ": ", judged, " judged, ",
                 formatFixed(100 - 100 * fallen / judged, 1), "% native", parts, '\n'));
  }

  void summarize() const {
    std::vector<std::pair<uint64_t, std::string>> reasons;
    for (const Board::Reason& reason : board_.reasons) {
      if (reason.count > 0) reasons.emplace_back(reason.count, reason.text.data());
    }
    std::ranges::sort(reasons, std::greater());
    reasons.resize(std::min<size_t>(reasons.size(), 20));
    for (const auto& [count, text] : reasons)
      print(concat("# Not compared: ", count, " ", text, '\n'));
    print(concat("# Target ", campaign_.target, ", ",
                 std::min(board_.seedsTaken.load(), campaign_.seeds), " seeds from ",
                 campaign_.firstSeed, ", up to ", campaign_.variants, " variants of each query, ",
                 formatFixed(seconds(), 0), " s\n"));
    printCounts("All queries", board_.all);
    printCounts("Analytic queries", board_.analytic);
  }

  const Campaign& campaign_;
  Board& board_;
  Stopwatch watch_;
  std::set<std::string> variants_;  ///< Of the current query.
};

}  // namespace

bool runCampaign(const Campaign& campaign) { return Runner(campaign).run(); }

}  // namespace kiln::differential
