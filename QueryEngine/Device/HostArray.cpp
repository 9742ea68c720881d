#include "QueryEngine/Device/HostArray.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <set>
#include <system_error>

#include "CudaMgr/Host/HostPool.h"
#include "CudaMgr/Sizes.h"
#include "CudaMgr/State.h"
#include "QueryEngine/Device/CudaQueue.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

/// A file with no name, so that it goes with its last mapping however the process ends.
class SpillFile {
 public:
  explicit SpillFile(size_t bytes) : bytes_(bytes) {
    // Unlike /tmp, /var/tmp is seldom in memory.
    const char* chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
    folder_ = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
    if (chosen != nullptr && *chosen != '\0') folder_ = chosen;
    std::string path = folder_ + "/kiln-XXXXXX";
    descriptor_ = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor_ < 0) fail(errno);
    unlink(path.c_str());
    // A write through the mapping must not find the disk full.
    if (const int error = posix_fallocate(descriptor_, 0, static_cast<off_t>(bytes))) {
      close(descriptor_);
      fail(error);
    }
  }
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile() { close(descriptor_); }

  void write(const char* from) const {
    for (size_t done = 0; done < bytes_;) {
      const ssize_t written = ::write(descriptor_, from + done, bytes_ - done);
      if (written < 0 && errno != EINTR) fail(errno);
      done += std::max<ssize_t>(written, 0);
    }
  }

  /// @param address  Pages to replace, in one step; or null for new ones.
  char* map(void* address) const {
    void* start = mmap(address, bytes_, PROT_READ | PROT_WRITE,
                       MAP_SHARED | (address != nullptr ? MAP_FIXED : 0), descriptor_, 0);
    if (start == MAP_FAILED) fail(errno);
    return static_cast<char*>(start);
  }

 private:
  [[noreturn]] void fail(int error) const {
    throw OutOfMemoryError(concat("Out of memory: ", formatBytes(bytes_),
                                  " more needed, and a temporary file in ", folder_,
                                  " cannot take them (", std::generic_category().message(error),
                                  "). Set TMPDIR to a folder with room."));
  }

  size_t bytes_;
  std::string folder_;
  int descriptor_ = -1;
};

/// What the host's pool caches counts against a limit too.
void trimPoolFor(const MemoryBudget& budget) {
  const ComputeDevice::MemoryUse use = budget.use();
  device::HostPool::instance().trimTo(use.limit - std::min(use.current, use.limit));
}

/// Every array that is in a file.
struct FiledArrays {
  /// Never destroyed, since arrays may outlive it at exit.
  static FiledArrays& all() {
    static auto* const kAll = new FiledArrays;
    return *kAll;
  }

  void add(const HostArray* array) {
    const std::scoped_lock lock(mutex);
    arrays.insert(array);
  }
  void remove(const HostArray* array) {
    const std::scoped_lock lock(mutex);
    arrays.erase(array);
  }

  std::mutex mutex;
  std::set<const HostArray*> arrays;
  std::atomic<std::chrono::steady_clock::time_point> nextDrop;
};

}  // namespace

bool hostLacks(size_t bytes) {
  if (bytes < 8 * device::kMiB) return false;  // Asking costs more than such an array.
  const HostMemory memory = device::queryHostMemory();
  return memory.availableBytes + device::HostPool::instance().cachedBytes() <
         bytes + memory.totalBytes / 16;
}

/// The deleter of every pointer into an array.
struct HostArray::Owner {
  std::shared_ptr<HostArray> array;
  void operator()(void*) { array.reset(); }
};

DeviceMemory HostArray::allocate(size_t bytes, MemoryBudget* budget) {
  if (bytes < kLeastBytes) return allocateHost(bytes);
  const auto array = std::make_shared<HostArray>();
  const size_t page = device::pageBytes();
  array->bytes_ = bytes;
  array->mappedBytes_ = device::roundUp(bytes + DeviceMemory::kPaddingBytes, page);
  if (budget != nullptr && !hostLacks(bytes)) {
    try {
      array->charge_ = budget->charge(bytes, [] { return std::shared_ptr<void>(); });
      array->block_ = allocateHost(bytes + 2 * page);
    } catch (const OutOfMemoryError&) {
      array->charge_ = {};
    }
  }
  if (array->block_.owner) {
    trimPoolFor(*budget);
    array->start_ =
        static_cast<char*>(device::toPointer(device::roundUp(array->block_.address(), page)));
    array->budget_ = budget->shared_from_this();
    budget->track(array);
  } else {
    array->start_ = SpillFile(array->mappedBytes_).map(nullptr);
    array->inFile_ = true;
    FiledArrays::all().add(array.get());
  }
  return {std::shared_ptr<void>(array->start_, Owner{array}), bytes};
}

HostArray* HostArray::of(const std::shared_ptr<void>& pointer) {
  const auto* owner = std::get_deleter<Owner>(pointer);
  return owner != nullptr ? owner->array.get() : nullptr;
}

HostArray::~HostArray() {
  pinned_.reset();
  if (!inFile_) return;
  FiledArrays::all().remove(this);
  if (!block_.owner) {
    munmap(start_, mappedBytes_);
    return;
  }
  // The pool gets its block back as it gave it.
  const void* restored = mmap(start_, mappedBytes_, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  KILN_CHECK(restored != MAP_FAILED);
  madvise(start_, mappedBytes_, MADV_HUGEPAGE);
}

bool HostArray::budgetHasRoomFor(uint64_t bytes) const {
  return budget_ && budget_->use().current + bytes <= budget_->use().limit;
}

void HostArray::shrinkTo(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (inFile_) return;
  bytes_ = bytes;
  mappedBytes_ = device::roundUp(bytes + DeviceMemory::kPaddingBytes, device::pageBytes());
  charge_ = {};
  charge_ = budget_->charge(bytes, [] { return std::shared_ptr<void>(); });
}

void HostArray::seal() {
  sealed_ = true;
  touch();
  dropPages(start_, bytes_);
}

bool HostArray::evict() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || !sealed_ || inFile_ || holders_ != 0) return false;
  try {
    const SpillFile file(mappedBytes_);
    file.write(start_);
    pinned_.reset();
    file.map(start_);
  } catch (const OutOfMemoryError& error) {
    logWarning(error.what());
    return false;
  }
  inFile_ = true;
  charge_ = {};
  FiledArrays::all().add(this);
  return true;
}

std::shared_ptr<void> HostArray::hold(const std::shared_ptr<void>& pointer) {
  HostArray* array = of(pointer);
  if (array == nullptr) return pointer;
  const std::scoped_lock lock(array->mutex_);
  if (array->inFile_) return nullptr;
  array->touch();
  ++array->holders_;
  return {pointer.get(), [array, pointer](void*) { --array->holders_; }};
}

std::shared_ptr<void> HostArray::map(const std::shared_ptr<void>& pointer, ComputeDevice& device) {
  HostArray* array = of(pointer);
  if (!device::isGpu(deviceOf(device))) return pointer;
  std::shared_ptr<void> held = array != nullptr ? hold(pointer) : nullptr;
  if (!held) return nullptr;
  const std::scoped_lock lock(array->mutex_);
  try {
    if (!array->pinned_) {
      array->pinned_ =
          device::Buffer::registerHost(deviceOf(device), array->start_, array->mappedBytes_);
    }
  } catch (const Error& error) {
    logWarning(error.what());
    return nullptr;
  }
  const size_t offset = static_cast<char*>(pointer.get()) - array->start_;
  return {held, device::toPointer(array->pinned_->deviceAddress() + offset)};
}

bool HostArray::isPinned(const std::shared_ptr<void>& pointer) {
  HostArray* array = of(pointer);
  if (array == nullptr) return false;
  const std::scoped_lock lock(array->mutex_);
  return array->pinned_.has_value();
}

void HostArray::dropPages(const void* first, size_t bytes) const {
  if (!inFile_) return;
  const size_t lead = device::toAddress(first) % device::pageBytes();
  madvise(device::toPointer(device::toAddress(first) - lead), lead + bytes, MADV_DONTNEED);
}

void HostArray::dropPagesIfDue() {
  using Clock = std::chrono::steady_clock;
  std::atomic<Clock::time_point>& next = FiledArrays::all().nextDrop;
  const Clock::time_point start = Clock::now();
  Clock::time_point due = next;
  if (start < due || !next.compare_exchange_strong(due, Clock::time_point::max())) return;
  dropAllPages();
  // Pages that are still in use come back, which takes a few times as long.
  next =
      start + std::max<Clock::duration>(20 * (Clock::now() - start), std::chrono::milliseconds(5));
}

void HostArray::dropAllPages() {
  FiledArrays& filed = FiledArrays::all();
  const std::scoped_lock lock(filed.mutex);
  for (const HostArray* array : filed.arrays) array->dropPages(array->start_, array->bytes_);
}

}  // namespace kiln
