#pragma once

#include "QueryEngine/Readers/Parquet/OnDevice/Gzip.h"
#include "QueryEngine/Readers/Parquet/OnDevice/Lz4.h"
#include "QueryEngine/Readers/Parquet/OnDevice/Snappy.h"
#include "QueryEngine/Readers/Parquet/OnDevice/Zstd.h"

// The kernels that check and decompress pages, with a warp for each.

namespace kiln::parquet::kernels {

struct StoredPage {
  Input stored;
  uint8_t* plain = nullptr;
  uint32_t plainBytes = 0;
  uint32_t checksum = 0;
};

struct StoredPages {
  const StoredPage* pages;
  uint32_t* failed;

  template <typename Work>
  void require(uint64_t task, const Work& work) const {
    const StoredPage page = pages[task];
    Output out{page.plain, page.plainBytes};
    if (!work(page.stored, out) || out.written != out.size) raiseTo(failed, 1U);
  }
};

struct CheckPages : StoredPages {
  static constexpr const char* kName = "CheckPages";
  using Shared = Checksum;
  void operator()(uint64_t task, Checksum& checksum) const {
    require(task, [&](const Input& in, Output&) {
      return checksum.of(in.at, in.left) == pages[task].checksum;
    });
  }
};

struct SnappyPages : StoredPages {
  static constexpr const char* kName = "SnappyPages";
  void operator()(uint64_t task) const {
    require(task, [](const Input& in, Output& out) { return unsnappy(in, out); });
  }
};

struct Lz4Pages : StoredPages {
  static constexpr const char* kName = "Lz4Pages";
  void operator()(uint64_t task) const {
    require(task, [](const Input& in, Output& out) { return unlz4(in, out); });
  }
};

struct GzipPages : StoredPages {
  static constexpr const char* kName = "GzipPages";
  using Shared = Gzip;
  void operator()(uint64_t task, Gzip& gzip) const {
    require(task, [&](const Input& in, Output& out) { return gzip.decompress(in, out); });
  }
};

struct ZstdPages : StoredPages {
  static constexpr const char* kName = "ZstdPages";
  using Shared = ZstdTables;
  void operator()(uint64_t task, ZstdTables& tables) const {
    require(task,
            [&](const Input& in, Output& out) { return ZstdFrame(tables, out).decompress(in); });
  }
};

}  // namespace kiln::parquet::kernels
