#pragma once

#include <atomic>
#include <duckdb/common/http_util.hpp>

namespace kiln {

/// httpfs's client, which takes any reply for the bytes that it asked for, and reads past the end
/// of a short one. This one lets no byte through, for Kiln's reads or DuckDB's, before the reply
/// has proved whole, of the right range, and of the same version of the file as those before it.
duckdb::shared_ptr<duckdb::HTTPUtil> checkedHttp();

/// Whether any HEAD has had the reply by which S3 names another region for a bucket.
std::atomic<bool>& wasSentElsewhere();

}  // namespace kiln
