#include "QueryEngine/Httpfs/Httpfs.h"

#include <dlfcn.h>

#include <duckdb/common/error_data.hpp>
#include <duckdb/main/client_context.hpp>
#include <duckdb/main/connection.hpp>
#include <duckdb/main/database.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/main/settings.hpp>
#include <stdexcept>

#include "QueryEngine/Httpfs/CheckedHttp.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void httpfs_duckdb_cpp_init(duckdb::ExtensionLoader& loader);

namespace kiln {
namespace {

duckdb::ClientContext& contextOf(_duckdb_connection* connection) {
  return *reinterpret_cast<duckdb::Connection*>(connection)->context;
}

/// The text of DuckDB's own exceptions is JSON.
template <typename Work>
void withPlainErrors(const Work& work) {
  try {
    work();
  } catch (const std::exception& error) {
    throw std::runtime_error(duckdb::ErrorData(error).RawMessage());
  }
}

class OpenUrl final : public Httpfs::File {
 public:
  OpenUrl(duckdb::ClientContext& context, const std::string& url, const Httpfs::Stamp* known) {
    duckdb::OpenFileInfo file(url);
    // Without an ETag, only the reply to a HEAD gives later ones something to agree with. And only
    // there does httpfs learn a bucket's true region.
    if (known != nullptr && !known->etag.empty() && !wasSentElsewhere()) {
      file.extended_info = duckdb::make_shared_ptr<duckdb::ExtendedOpenFileInfo>();
      file.extended_info->options = {
          {"file_size", duckdb::Value::UBIGINT(known->bytes)},
          {"last_modified", duckdb::Value::TIMESTAMP(duckdb::timestamp_t(known->modified))},
          {"etag", duckdb::Value(known->etag)}};
    }
    using Flags = duckdb::FileFlags;
    context.RunFunctionInTransaction([&] {  // Secrets are in the catalog.
      handle_ = duckdb::FileSystem::GetFileSystem(context).OpenFile(
          file,
          Flags::FILE_FLAGS_READ | Flags::FILE_FLAGS_DIRECT_IO | Flags::FILE_FLAGS_PARALLEL_ACCESS);
    });
  }

  Httpfs::Stamp stamp() override {
    duckdb::FileSystem& system = handle_->file_system;
    return {handle_->GetFileSize(), system.GetLastModifiedTime(*handle_).value,
            system.GetVersionTag(*handle_)};
  }

  void read(uint64_t offset, uint64_t bytes, char* to) override {
    withPlainErrors(
        [&] { handle_->file_system.Read(*handle_, to, static_cast<int64_t>(bytes), offset); });
  }

 private:
  duckdb::unique_ptr<duckdb::FileHandle> handle_;
};

class LinkedHttpfs final : public Httpfs {
 public:
  /// As if it were built in. LOAD would take `allow_unsigned_extensions`, which allows any file.
  bool load(_duckdb_connection* connection) const override {
    duckdb::DatabaseInstance& database = *contextOf(connection).db;
    // Loading also copies the keys of the environment into settings, which SQL can read.
    if (!duckdb::Settings::Get<duckdb::EnableExternalAccessSetting>(database)) return false;
    withPlainErrors([&] {
      const auto loading = duckdb::ExtensionManager::Get(database).BeginLoad("httpfs");
      if (!loading) return;
      duckdb::ExtensionLoader loader(*loading);
      httpfs_duckdb_cpp_init(loader);
      database.config.SetHTTPUtil(checkedHttp());
      duckdb::ExtensionInstallInfo origin;
      origin.mode = duckdb::ExtensionInstallMode::STATICALLY_LINKED;
      loading->FinishLoad(origin);
    });
    return true;
  }

  void copySettings(_duckdb_connection* from, _duckdb_connection* to) const override {
    contextOf(to).config.user_settings = contextOf(from).config.user_settings;
  }

  std::unique_ptr<File> open(_duckdb_connection* connection, const std::string& url,
                             const Stamp* known) const override {
    std::unique_ptr<File> file;
    withPlainErrors([&] { file = std::make_unique<OpenUrl>(contextOf(connection), url, known); });
    return file;
  }
};

void* libraryWith(void* function) {
  Dl_info library{};
  dladdr(function, &library);
  return library.dli_fbase;
}

}  // namespace

const Httpfs* kilnHttpfs(void* duckDbFunction) {
  static const LinkedHttpfs httpfs;
  void* const own = libraryWith(reinterpret_cast<void*>(&duckdb::DuckDB::LibraryVersion));
  return libraryWith(duckDbFunction) == own ? &httpfs : nullptr;
}

}  // namespace kiln
