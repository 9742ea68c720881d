#include "QueryEngine/DuckDb/Database.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <list>
#include <ranges>
#include <thread>

#include "QueryEngine/DuckDb/CApi.h"
#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/DuckDb/LentRows.h"
#include "QueryEngine/DuckDb/SqlFunctions.h"
#include "QueryEngine/Httpfs/Httpfs.h"
#include "QueryEngine/Readers/FileWatch.h"
#include "Shared/Scalar.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// The databases that are files. One stays listed until it has closed.
struct OpenFiles {
  struct Entry {
    std::filesystem::path path;
    std::weak_ptr<Database> database;
  };
  std::mutex mutex;
  std::condition_variable closed;
  std::list<Entry> entries;
};

/// DuckDB 1.5.1 misprints some powers of two, 2^81 as twice its value. This replaces its cast.
void mendDoubleToText(duckdb_database database) {
  const auto cast = [](duckdb_function_info, idx_t rows, duckdb_vector from, duckdb_vector to) {
    const auto* values = static_cast<const double*>(DUCK(vector_get_data)(from));
    const uint64_t* validity = DUCK(vector_get_validity)(from);
    for (idx_t row = 0; row < rows; ++row) {
      const bool isValid = duck::isValid(validity, row);
      const std::string text = isValid ? toString(values[row], TypeId::Double) : "";
      DUCK(unsafe_vector_assign_string_element_len)(to, row, text.data(), text.size());
      if (isValid) continue;
      DUCK(vector_ensure_validity_writable)(to);
      DUCK(validity_set_row_invalid)(DUCK(vector_get_validity)(to), row);
    }
    return true;
  };
  const auto type = [](duckdb_type code) { return duck::own(DUCK(create_logical_type)(code)); };
  const auto function = duck::own(DUCK(create_cast_function)(), DUCK(destroy_cast_function));
  DUCK(cast_function_set_source_type)(function.get(), type(DUCKDB_TYPE_DOUBLE).get());
  DUCK(cast_function_set_target_type)(function.get(), type(DUCKDB_TYPE_VARCHAR).get());
  DUCK(cast_function_set_function)(function.get(), cast);
  DUCK(register_cast_function)(duck::connect(database).get(), function.get());
}

[[noreturn]] void refuseSetting(const std::string& name) {
  throw InputError(concat("DuckDB refuses the value given for the setting ", name));
}

/// Takes out those that need httpfs and, if there are any, those that would keep it from loading.
std::vector<std::pair<std::string, std::string>> takeLateSettings(Database::Config& config) {
  std::vector<std::pair<std::string, std::string>> late;
  for (const auto& [name, value] : config) {
    const bool allowsUrl = name.starts_with("allowed_") && value.find("://") != std::string::npos;
    if (isHttpfsSetting(name) || allowsUrl) late.emplace_back(name, value);
  }
  for (const char* name : {"enable_external_access", "lock_configuration"}) {
    if (!late.empty() && config.contains(name)) late.emplace_back(name, config.at(name));
  }
  for (const auto& [name, value] : late) config.erase(name);
  return late;
}

}  // namespace

bool isHttpfsSetting(std::string_view name) {
  static constexpr std::array<std::string_view, 12> kSettings{"allow_asterisks",
                                                              "auto_fallback_to_full",
                                                              "ca_cert",
                                                              "enable_curl",
                                                              "enable_global_s3",
                                                              "enable_server_cert",
                                                              "force_download",
                                                              "hf_",
                                                              "http",
                                                              "merge_http",
                                                              "s3_",
                                                              "unsafe_disable_etag"};
  return std::ranges::any_of(
      kSettings, [lower = lowerCase(name)](auto start) { return lower.starts_with(start); });
}

std::string withRemedy(std::string message) {
  // Only its words tell this from any other error of a file.
  if (message.find("newer version of DuckDB") == std::string::npos) return message;
  return concat(message.substr(0, message.find('\n')),
                " A newer DuckDB than Kiln's own 1.5 wrote the file. Open it with Kiln inside that "
                "DuckDB: kiln.duckdb.connect(path) in Python; see docs/duckdb.md");
}

std::shared_ptr<Database> Database::open(const std::string& path, unsigned threads,
                                         const Config& config) {
  if (path.empty() || path.starts_with(":memory:")) {
    return std::shared_ptr<Database>(new Database("", threads, config));
  }
  static auto& files = *new OpenFiles;  // A database may close after the static objects went.
  const std::string file = localPath(path);
  std::error_code error;
  const auto isSame = [&](const OpenFiles::Entry& entry) {
    return std::filesystem::equivalent(entry.path, file, error);
  };
  std::unique_lock lock(files.mutex);
  for (;; files.closed.wait(lock)) {
    const auto found = std::ranges::find_if(files.entries, isSame);
    if (found == files.entries.end()) break;
    auto shared = found->database.lock();
    if (!shared) continue;
    if (shared->config_ == config) return shared;
    lock.unlock();  // `shared` may be its last owner by now, and closing takes the lock.
    throw InputError(concat("The database ", path,
                            " is open in this process with other settings or another read-only "
                            "mode. Ask for the same, or close its connections first"));
  }

  const auto mode = config.find("access_mode");
  requireUnlockedHere(file, mode != config.end() && lowerCase(mode->second) == "read_only");
  const std::shared_ptr<Database> opened(new Database(path, threads, config));
  Connection(opened).lockAttachedFiles();
  const auto entry =
      files.entries.insert(files.entries.end(), {std::filesystem::absolute(file, error)});
  std::shared_ptr<Database> shared(opened.get(), [owner = opened, entry](Database*) mutable {
    owner.reset();
    const std::scoped_lock closing(files.mutex);
    files.entries.erase(entry);
    files.closed.notify_all();
  });
  entry->database = shared;
  return shared;
}

Database::Database(const std::string& path, unsigned threads, Config chosen)
    : threads_(threads), config_(chosen) {
  // Instances of one cache refuse to attach a file that another has open.
  static auto* const cache = DUCK(create_instance_cache)();
  duckdb_config created = nullptr;
  DUCK(create_config)(&created);
  const auto config = duck::own(created, DUCK(destroy_config));
  const auto [spill, isDefault] = chosen.try_emplace("temp_directory");
  if (isDefault || !spill->second.empty())
    spill->second = makeSpillFolder(localPath(spill->second));
  const Config defaults = {
      {"threads", std::to_string(threads)},
      {"autoinstall_known_extensions", "false"},
      {"arrow_lossless_conversion", "true"},
      // It misses a file that is written again within a second, and Kiln keeps what it has read.
      {"enable_external_file_cache", "false"},
      // Any failed assertion, as in the CSV reader, would cost the user all tables in memory.
      // `Connection` tells a fatal error, and one that aborts a transaction.
      {"disable_database_invalidation", "true"}};
  const auto late = takeLateSettings(chosen);
  chosen.insert(defaults.begin(), defaults.end());
  // Backwards, since enable_external_access = false would refuse a later temp_directory.
  for (const auto& [name, value] : std::views::reverse(chosen)) {
    if (DUCK(set_config)(created, name.c_str(), value.c_str()) != DuckDBSuccess)
      refuseSetting(name);
  }

  duckdb_database opened = nullptr;
  char* failure = nullptr;
  if (DUCK(get_or_create_from_cache)(cache, path.c_str(), &opened, created, &failure) !=
      DuckDBSuccess) {
    throw InputError(withRemedy(duck::take(failure)));
  }
  handle_.reset(opened);
  if (!late.empty()) {
    const auto connection = duck::connect(opened);
    hasHttpfs_ = httpfs().load(connection.get());
    for (const auto& [name, value] : late) {
      const std::string sql = concat("SET GLOBAL ", quoteName(name), " = ", quoteString(value));
      if (DUCK(query)(connection.get(), sql.c_str(), nullptr) != DuckDBSuccess) refuseSetting(name);
    }
  }
  mendDoubleToText(opened);
  lentRows_ = std::make_unique<LentRows>(opened);
  functions_ = std::make_unique<SqlFunctions>(opened);
}

Database::~Database() = default;

void Database::Closer::operator()(duckdb_database handle) const { DUCK(close)(&handle); }

std::unique_lock<std::timed_mutex> Database::lock(const StopToken& stop, bool changesRows) {
  constexpr std::chrono::milliseconds kPause(2);
  for (std::unique_lock lock(mutex_, std::defer_lock);; stop.check()) {
    // The system clock, since ThreadSanitizer does not know the lock that waits by the steady one.
    if (!lock.try_lock_until(std::chrono::system_clock::now() + kPause)) continue;
    if (!changesRows || keepers_.use_count() == 1) return lock;
    lock.unlock();
    std::this_thread::sleep_for(kPause);
  }
}

std::string Database::makeSpillFolder(std::string parent) {
  std::error_code error;
  if (parent.empty()) {
    const char* chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
    parent = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
    if (chosen != nullptr && *chosen != '\0') parent = chosen;
  } else {
    std::filesystem::create_directory(parent, error);
  }
  const auto prefix = std::filesystem::path(parent) / "kiln-spill-";
  [[maybe_unused]] static const bool once = (PrivateFolder::removeAbandoned(prefix), true);
  try {
    return spillFolders_.emplace_back(prefix).path();
  } catch (const std::filesystem::filesystem_error&) {
    return "";
  }
}

void Database::lockFiles(const std::map<std::string, bool>& files) {
  std::erase_if(locks_, [&](const auto& entry) { return !files.contains(entry.first); });
  for (const auto& [path, readOnly] : files) locks_.try_emplace(path, path, readOnly);
}

}  // namespace kiln
