#include "QueryEngine/DuckDb/RemoteFiles.h"

#include <algorithm>

#include "QueryEngine/DuckDb/Library.h"
#include "QueryEngine/Httpfs/Httpfs.h"
#include "QueryEngine/Readers/Credentials.h"

namespace kiln {
namespace {

template <typename Work>
auto askingHttpfs(const Work& work) {
  try {
    return work();
  } catch (const std::runtime_error& error) {
    throw InputError(withPlainUrls(error.what()));
  }
}

struct OpenedUrl {
  OpenedUrl(const Connection& like, const std::string& url, const Httpfs::Stamp* known)
      : connection(like.twin()),
        file(askingHttpfs([&] { return httpfs().open(connection->handle(), url, known); })) {}

  std::shared_ptr<Connection> connection;
  std::unique_ptr<Httpfs::File> file;
};

}  // namespace

class RemoteFiles::Version final : public RemoteFile {
 public:
  Version(std::string url, Httpfs::Stamp stamp)
      : RemoteFile(stamp.bytes), url_(std::move(url)), stamp_(std::move(stamp)) {}

  /// Asks the server. All connections to a database get one object for one version.
  static std::shared_ptr<Version> find(const std::string& url, std::shared_ptr<Connection> user) {
    auto version = std::make_shared<Version>(url, OpenedUrl(*user, url, nullptr).file->stamp());
    static std::mutex mutex;
    // A query that was given up may outlive the static objects.
    static auto& latest =
        *new std::map<std::pair<const Database*, std::string>, std::weak_ptr<Version>>;
    static Sweeper sweeper;
    const std::scoped_lock lock(mutex);
    sweeper.sweepIfDue(
        [] { std::erase_if(latest, [](const auto& e) { return e.second.expired(); }); });
    std::weak_ptr<Version>& slot = latest[{&user->database(), url}];
    if (const auto known = slot.lock()) {
      if (known->hasEtag() && known->isAt(version->stamp_)) {
        version = known;
      } else {
        known->outdate();
      }
    }
    slot = version;
    const std::scoped_lock changing(version->mutex_);
    std::swap(version->user_, user);  // Its keys may be newer.
    return version;
  }

  Reader open() const override {
    const auto opened = std::make_shared<OpenedUrl>(*user(), url_, &stamp_);
    if (!isAt(opened->file->stamp()))
      throw InputError("the file changed while it was read. Run the statement again");
    return [opened](uint64_t offset, uint64_t bytes, char* to) {
      askingHttpfs([&] { opened->file->read(offset, bytes, to); });
    };
  }

  bool isUnchanged() const override {
    return isAt(OpenedUrl(*user(), url_, nullptr).file->stamp());
  }

  bool hasEtag() const override { return !stamp_.etag.empty(); }
  std::shared_ptr<Connection> user() const {
    const std::scoped_lock lock(mutex_);
    return user_;
  }

 private:
  bool isAt(const Httpfs::Stamp& now) const {
    return now.bytes == stamp_.bytes && now.etag == stamp_.etag &&
           (hasEtag() || now.modified == stamp_.modified);
  }

  std::string url_;
  Httpfs::Stamp stamp_;
  mutable std::mutex mutex_;
  std::shared_ptr<Connection> user_;  ///< A twin of it, which only ever gives others.
};

void RemoteFiles::begin(const std::shared_ptr<const void>& statement) {
  if (statement && statement == statement_.lock()) return;
  statement_ = statement;
  for (const auto& [url, version] : std::exchange(located_, {})) {
    if (!version->hasEtag()) version->outdate();  // A change might not show.
  }
}

FileWatch RemoteFiles::locate(std::span<const std::string> paths, const StopToken& stop) {
  std::vector<std::string> urls;
  std::ranges::copy_if(paths, std::back_inserter(urls), [this](const std::string& path) {
    return isUrl(path) && !located_.contains(path);
  });
  std::ranges::sort(urls);
  urls.erase(std::ranges::unique(urls).begin(), urls.end());
  if (!urls.empty()) {
    const std::shared_ptr<Connection> user = connect();
    std::vector<std::shared_ptr<Version>> versions(urls.size());
    ThreadPool(requestsAtOnce(urls)).parallelFor(urls.size(), [&](size_t i) {
      stop.check();
      versions[i] = namingFile(urls[i], [&] { return Version::find(urls[i], user); });
    });
    for (size_t i = 0; i < urls.size(); ++i) located_[urls[i]] = versions[i];
  }
  FileWatch watch;
  for (const std::string& path : paths) {
    if (isUrl(path)) watch.addFile({path, located_.at(path)});
  }
  return watch;
}

std::shared_ptr<Connection> RemoteFiles::connect(Lender lender) const {
  if (hasOwnSecrets) {
    throw InputError("This transaction has changed a secret. Commit it before using remote files");
  }
  user_->requireHttpfs();
  return user_->twin(std::move(lender));
}

std::shared_ptr<Connection> RemoteFiles::connectFor(const RemoteFile& file) {
  return static_cast<const Version&>(file).user()->twin();
}

}  // namespace kiln
