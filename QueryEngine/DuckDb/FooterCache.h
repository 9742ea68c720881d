#pragma once

#include <span>
#include <string>

#include "QueryEngine/DuckDb/DuckDb.h"

namespace kiln {

/// 0 unless it is a local Parquet file.
uint64_t footerBytesOf(const std::string& path);

/// Lets a connection use DuckDB's cache of Parquet footers, where that pays and is safe. The cache
/// misses a rewrite of the same size in the same second, so it serves only files that have stayed
/// as they were when this process first met them. It knows a remote file by its ETag.
///
/// @param files  All that the connection may scan until the next call of `stopCachingFooters`.
///               Those that are remote must have an ETag.
/// @returns Whether the cache is now in use.
bool cacheFooters(std::span<const std::string> files, Connection& connection,
                  const StopToken& stop);

void stopCachingFooters(Connection& connection, const StopToken& stop);

}  // namespace kiln
