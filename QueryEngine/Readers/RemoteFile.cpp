#include "QueryEngine/Readers/RemoteFile.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Readers/Credentials.h"
#include "QueryEngine/Readers/FileWatch.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr size_t kRequestsAtOnce = 16;
/// Long enough to repay a request, and short enough for `http_timeout`, which bounds all of one.
constexpr uint64_t kRequestBytes = uint64_t{4} << 20;

char* startOf(const DeviceMemory& memory) { return static_cast<char*>(memory.owner.get()); }

}  // namespace

unsigned requestsAtOnce(std::span<const std::string> paths) {
  return std::clamp<size_t>(std::ranges::count_if(paths, isUrl), 1, kRequestsAtOnce);
}

bool RemoteFile::copyHeld(uint64_t offset, uint64_t bytes, char* to) const {
  std::unique_lock lock(mutex_);
  const std::list<Blocks> held = held_;
  lock.unlock();
  for (const Blocks& blocks : held) {
    auto next = std::ranges::upper_bound(*blocks, offset, {}, &Block::offset);
    if (next == blocks->begin()) continue;
    const Block& block = *--next;
    if (offset + bytes > block.offset + block.memory.bytes) continue;
    std::memcpy(to, startOf(block.memory) + (offset - block.offset), bytes);
    return true;
  }
  return false;
}

Download::Download(std::vector<Range> ranges, const LoadContext& workers) {
  std::erase_if(ranges, [](const Range& range) {
    const uint64_t size = range.file->remote ? range.file->remote->bytes() : 0;
    return range.bytes == 0 || range.offset > size || range.bytes > size - range.offset;
  });
  if (ranges.empty()) return;
  std::ranges::sort(ranges, {}, [](const Range& r) { return std::pair(r.file, r.offset); });
  std::vector<Range> joined;
  for (const Range& range : ranges) {
    Range* last = joined.empty() || joined.back().file != range.file ? nullptr : &joined.back();
    if (last == nullptr || last->offset + last->bytes < range.offset) {
      joined.push_back(range);
    } else {
      last->bytes = std::max(last->bytes, range.offset + range.bytes - last->offset);
    }
  }

  // A file is open only from its first request to its last, as there may be thousands.
  struct Source {
    const Location* file;
    std::vector<RemoteFile::Block> blocks;
    std::mutex mutex;
    RemoteFile::Reader read;
    std::atomic<size_t> requestsLeft;
  };
  struct Request {
    Source* source;
    uint64_t offset;
    uint64_t bytes;
    char* to;
  };
  std::deque<Source> sources;
  std::vector<Request> requests;
  for (const auto [file, offset, bytes] : joined) {
    Source& source = sources.empty() || sources.back().file != file ? sources.emplace_back(file)
                                                                    : sources.back();
    char* const to = startOf(source.blocks.emplace_back(offset, workers.allocate(bytes)).memory);
    for (uint64_t done = 0; done < bytes; done += kRequestBytes, ++source.requestsLeft)
      requests.push_back(
          {&source, offset + done, std::min(kRequestBytes, bytes - done), to + done});
  }
  ThreadPool pool(std::min(kRequestsAtOnce, requests.size()));
  pool.parallelFor(requests.size(), [&](size_t i) {
    workers.stop.check();
    Source& source = *requests[i].source;
    namingFile(source.file->path, [&] {
      if (const std::scoped_lock lock(source.mutex); !source.read)
        source.read = source.file->remote->open();
      source.read(requests[i].offset, requests[i].bytes, requests[i].to);
    });
    if (--source.requestsLeft == 0) source.read = nullptr;
  });

  for (Source& source : sources) {
    held_.emplace_back(source.file->remote,
                       std::make_shared<std::vector<RemoteFile::Block>>(std::move(source.blocks)));
  }
  for (const auto& [file, blocks] : held_) {
    const std::scoped_lock lock(file->mutex_);
    file->held_.push_back(blocks);
  }
}

Download::~Download() {
  for (const auto& [file, blocks] : held_) {
    const std::scoped_lock lock(file->mutex_);
    file->held_.remove(blocks);
  }
}

RemoteCopy::RemoteCopy(Location file)
    : file_(std::move(file)), blocks_(file_.remote->bytes() / kRequestBytes + 1) {}

std::function<size_t(std::span<char>)> RemoteCopy::open(uint64_t offset) const {
  return [this, offset](std::span<char> to) mutable {
    const size_t count = read(offset, to);
    offset += count;
    return count;
  };
}

size_t RemoteCopy::read(uint64_t offset, std::span<char> to) const {
  const uint64_t size = file_.remote->bytes();
  if (offset >= size) return 0;
  const uint64_t first = offset / kRequestBytes * kRequestBytes;
  const uint64_t bytes = std::min(kRequestBytes, size - first);
  Block& block = blocks_[offset / kRequestBytes];
  if (const std::scoped_lock lock(block.mutex); !block.memory.owner) {
    DeviceMemory memory = HostArray::allocate(bytes, nullptr);
    namingFile(file_.path, [&] { file_.remote->open()(first, bytes, startOf(memory)); });
    block.memory = std::move(memory);
  }
  const size_t count = std::min(to.size(), first + bytes - offset);
  std::memcpy(to.data(), startOf(block.memory) + (offset - first), count);
  return count;
}

void cannotRead(const std::string& path, std::string_view cause) {
  throw InputError(concat("Cannot read ", plainPath(path), ": ", cause));
}

}  // namespace kiln
