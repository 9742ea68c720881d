#include "Tools/Cli/Progress.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "Tools/Cli/Console.h"
#include "Tools/Cli/Stopwatch.h"
#include "Tools/Results/Strings.h"

namespace kiln::tools {
namespace {

constexpr std::chrono::milliseconds kPatience(400);
constexpr std::chrono::milliseconds kInterval(100);

std::string bar(std::optional<double> share) {
  constexpr int kCells = 20;
  if (!share) return "";
  std::string text;
  for (int i = 0; i < kCells; ++i) text += i + 1 <= *share * kCells ? "█" : "░";
  return text + formatted(" %3d%%  ", static_cast<int>(*share * 100));
}

}  // namespace

ShowingProgress::ShowingProgress(const Session& session) {
  if (!beginStatus()) return;
  ticker_ = std::jthread([&session, watch = Stopwatch()](const std::stop_token& ended) {
    std::mutex mutex;
    std::condition_variable_any never;
    std::unique_lock lock(mutex);
    for (auto pause = kPatience;
         !never.wait_for(lock, ended, pause, [&] { return ended.stop_requested(); });
         pause = kInterval) {
      const StatementProgress now = session.progress();
      if (now.stage == StatementProgress::Stage::Idle) continue;
      showStatus(formatted("%5.1f s  ", watch.elapsedMs() / 1000) + bar(now.share) + now.text);
    }
    showStatus("");
  });
}

void showLoadProgress(std::string_view table, uint64_t rowsDone, uint64_t rowsTotal,
                      bool finished) {
  static std::optional<Stopwatch> sinceShown;  // A session makes one call at a time.
  if (finished) {
    sinceShown.reset();
    return showStatus("");
  }
  if (sinceShown && sinceShown->elapsedMs() < kInterval.count()) return;
  if (sinceShown && beginStatus()) {
    const double share = static_cast<double>(rowsDone) / static_cast<double>(rowsTotal);
    showStatus((rowsTotal == 0 ? "" : bar(std::min(share, 1.0))) + "Loading " + std::string(table));
  }
  sinceShown.emplace();
}

}  // namespace kiln::tools
