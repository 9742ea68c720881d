#include "QueryEngine/Httpfs/CheckedHttp.h"

#include <array>
#include <charconv>
#include <duckdb/common/exception.hpp>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

namespace duckdb {

// The extension exports these, but comes without its headers. They add no data to their base.
// NOLINTBEGIN(readability-identifier-naming)
class [[gnu::visibility("default")]] HTTPFSUtil : public HTTPUtil {
 public:
  unique_ptr<HTTPParams> InitializeParameters(optional_ptr<FileOpener> opener,
                                              optional_ptr<FileOpenerInfo> info) override;
};
class [[gnu::visibility("default")]] HTTPFSCurlUtil : public HTTPFSUtil {
 public:
  unique_ptr<HTTPClient> InitializeClient(HTTPParams& params, const string& host) override;
  string GetName() const override;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace duckdb

namespace kiln {
namespace {

using duckdb::HTTPStatusCode;
using Reply = duckdb::unique_ptr<duckdb::HTTPResponse>;

template <typename Message>
std::string headerOf(const Message& message, const std::string& name) {
  return message.headers.HasHeader(name) ? message.headers.GetHeaderValue(name) : "";
}

struct ByteRange {
  uint64_t first = 0;
  uint64_t last = 0;
};

/// Of "bytes=1-2" or "bytes 1-2/3".
std::optional<ByteRange> rangeIn(const std::string& header) {
  if (!header.starts_with("bytes") || header.size() < 6) return std::nullopt;
  ByteRange range;
  const char* const end = header.data() + header.size();
  const auto [dash, error] = std::from_chars(header.data() + 6, end, range.first);
  const bool isRange = error == std::errc() && *dash == '-' &&
                       std::from_chars(dash + 1, end, range.last).ec == std::errc();
  return isRange ? std::optional(range) : std::nullopt;
}

/// What the requests for one open file have in common.
struct Visit {
  /// @throws IOException  The reply is of another version than the first one.
  void requireSameVersion(const duckdb::HTTPResponse& reply) {
    const std::string range = headerOf(reply, "Content-Range");
    std::string etag = headerOf(reply, "ETag");
    if (etag.starts_with("W/")) etag.erase(0, 2);  // Which a cache adds where it might compress.
    const std::string size =
        range.empty() ? headerOf(reply, "Content-Length") : range.substr(range.find('/') + 1);
    // The copies on several servers may differ in their times alone.
    const std::array now{etag, etag.empty() ? headerOf(reply, "Last-Modified") : "",
                         size == "*" ? "" : size};
    const std::scoped_lock lock(mutex);
    for (size_t i = 0; i < now.size(); ++i) {
      if (version[i].empty()) version[i] = now[i];
      if (now[i].empty() || now[i] == version[i]) continue;
      throw duckdb::IOException("the file changed while it was read. Run the statement again");
    }
  }

  std::mutex mutex;
  std::array<std::string, 3> version;
  std::mutex firstRange;  ///< Held until a reply shows whether the server knows ranges.
  Reply whole;            ///< If it does not. Guarded by `firstRange`.
};

class CheckedHttp final : public duckdb::HTTPFSCurlUtil {
 public:
  duckdb::unique_ptr<duckdb::HTTPClient> InitializeClient(duckdb::HTTPParams& params,
                                                          const std::string& host) override;

  /// Without the query, the user and the headers, where credentials are.
  void LogRequest(duckdb::BaseRequest& request,
                  duckdb::optional_ptr<duckdb::HTTPResponse> reply) override {
    std::string url = request.url.substr(0, request.url.find('?'));
    const size_t host = url.find("://") + 3;
    if (const size_t at = url.rfind('@', url.find('/', host)); at != std::string::npos)
      url.erase(host, at + 1 - host);
    duckdb::BaseRequest shown(request.type, url, {}, request.params);
    shown.headers = {};
    if (request.headers.HasHeader("Range")) shown.headers["Range"] = headerOf(request, "Range");
    shown.have_request_timing = request.have_request_timing;
    shown.request_start = request.request_start;
    shown.request_end = request.request_end;
    HTTPUtil::LogRequest(shown, reply);
  }

  bool knowsRanges(const std::string& host) {
    const std::scoped_lock lock(mutex_);
    return hostsWithRanges_.contains(host);
  }
  void noteRanges(const std::string& host, bool knows) {
    const std::scoped_lock lock(mutex_);
    knows ? void(hostsWithRanges_.insert(host)) : void(hostsWithRanges_.erase(host));
  }

 private:
  std::mutex mutex_;
  std::set<std::string> hostsWithRanges_;
  /// Each open file has parameters of its own, and clients that it keeps.
  std::map<const duckdb::HTTPParams*, std::weak_ptr<Visit>> visits_;
};

/// DuckDB sends a request again if its reply has a `request_error`.
class CheckedClient final : public duckdb::HTTPClient {
 public:
  CheckedClient(CheckedHttp& http, duckdb::unique_ptr<HTTPClient> client,
                std::shared_ptr<Visit> visit)
      : http_(http), client_(std::move(client)), visit_(std::move(visit)) {}

  void Initialize(duckdb::HTTPParams& params) override { client_->Initialize(params); }
  void Cleanup() override { client_->Cleanup(); }
  Reply Put(duckdb::PutRequestInfo& request) override { return client_->Put(request); }
  Reply Post(duckdb::PostRequestInfo& request) override { return client_->Post(request); }
  Reply Delete(duckdb::DeleteRequestInfo& request) override { return client_->Delete(request); }

  Reply Head(duckdb::HeadRequestInfo& request) override {
    Reply reply = client_->Head(request);
    if (reply->status == HTTPStatusCode::OK_200) visit_->requireSameVersion(*reply);
    if (reply->status == HTTPStatusCode::MovedPermanently_301 ||
        reply->status == HTTPStatusCode::BadRequest_400)
      wasSentElsewhere() = true;
    return reply;
  }

  Reply Get(duckdb::GetRequestInfo& request) override {
    const std::optional<ByteRange> range = rangeIn(headerOf(request, "Range"));
    Reply reply = range ? getRange(request, *range) : get(request);
    // httpfs would name no file, and take any reply of status 206 for a success.
    if (reply->HasRequestError())
      return failure(reply->request_error + " at '" + request.url + "'");
    // Its handler would have a refusal sent again, and then report it as status 0.
    const int status = static_cast<int>(reply->status);
    if (range && status >= 400 && status < 500 && !reply->ShouldRetry()) return reply;
    if (request.response_handler && !request.response_handler(*reply)) return reply;
    if (request.content_handler) {
      request.content_handler(duckdb::const_data_ptr_cast(reply->body.data()), reply->body.size());
    }
    return reply;
  }

 private:
  Reply get(const duckdb::GetRequestInfo& request) {
    duckdb::GetRequestInfo unhandled = request;
    unhandled.response_handler = nullptr;
    unhandled.content_handler = nullptr;
    return client_->Get(unhandled);
  }

  Reply getRange(const duckdb::GetRequestInfo& request, ByteRange range) {
    std::unique_lock first(visit_->firstRange);
    if (!visit_->whole && http_.knowsRanges(request.proto_host_port)) first.unlock();
    if (first && visit_->whole) return cut(*visit_->whole, range);
    Reply reply = get(request);
    const int status = static_cast<int>(reply->status);
    if (reply->HasRequestError() || status >= 400) return reply;
    if (status != 200 && status != 206)
      return failure("the reply is HTTP " + std::to_string(status));

    if (status == 200) {
      reply->headers["Content-Range"] = "";
      reply->headers["Content-Length"] = std::to_string(reply->body.size());
    }
    visit_->requireSameVersion(*reply);
    http_.noteRanges(request.proto_host_port, status == 206);
    if (status == 200) {
      Reply part = cut(*reply, range);
      if (first && !part->HasRequestError()) visit_->whole = std::move(reply);
      return part;
    }
    const std::optional<ByteRange> sent = rangeIn(headerOf(*reply, "Content-Range"));
    if (!sent || sent->first != range.first) return failure("the reply holds another range");
    if (reply->body.size() != range.last - range.first + 1)
      return failure("the reply was cut short");
    return reply;
  }

  /// The reply that a server which knows ranges would have given.
  static Reply cut(const duckdb::HTTPResponse& whole, ByteRange range) {
    if (range.last >= whole.body.size()) return failure("the reply was cut short");
    auto part = duckdb::make_uniq<duckdb::HTTPResponse>(HTTPStatusCode::PartialContent_206);
    part->body = whole.body.substr(range.first, range.last - range.first + 1);
    part->headers = whole.headers;
    part->headers["Content-Length"] = std::to_string(part->body.size());
    part->headers["Content-Range"] = "bytes */" + std::to_string(whole.body.size());
    return part;
  }

  static Reply failure(const std::string& cause) {
    auto reply = duckdb::make_uniq<duckdb::HTTPResponse>(HTTPStatusCode::INVALID);
    reply->request_error = cause;
    return reply;
  }

  CheckedHttp& http_;
  duckdb::unique_ptr<HTTPClient> client_;
  std::shared_ptr<Visit> visit_;
};

duckdb::unique_ptr<duckdb::HTTPClient> CheckedHttp::InitializeClient(duckdb::HTTPParams& params,
                                                                     const std::string& host) {
  // The lock also keeps two threads from setting curl up at once.
  const std::scoped_lock lock(mutex_);
  std::erase_if(visits_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Visit> visit = visits_[&params].lock();
  if (!visit) visits_[&params] = visit = std::make_shared<Visit>();
  return duckdb::make_uniq<CheckedClient>(*this, HTTPFSCurlUtil::InitializeClient(params, host),
                                          std::move(visit));
}

}  // namespace

std::atomic<bool>& wasSentElsewhere() {
  static std::atomic<bool> was = false;
  return was;
}

duckdb::shared_ptr<duckdb::HTTPUtil> checkedHttp() {
  return duckdb::make_shared_ptr<CheckedHttp>();
}

}  // namespace kiln
