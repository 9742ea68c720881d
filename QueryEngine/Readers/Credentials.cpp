#include "QueryEngine/Readers/Credentials.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <vector>

#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

/// Parts of one text.
using Secrets = std::vector<std::string_view>;

/// @param scheme  Text that ends with it.
/// @param url  What follows the "://".
void findInUrl(std::string_view scheme, std::string_view url, Secrets& found) {
  const bool isHttp = scheme.ends_with("http") || scheme.ends_with("https");
  // A password may hold a slash, and then what follows its colon is no port.
  const std::string_view host = url.substr(0, url.find_first_of("/?"));
  const size_t colon = host.rfind(':');
  const bool hasPort = colon == kNowhere || host.ends_with(']') ||
                       host.find_first_not_of("0123456789", colon + 1) == kNowhere;
  if (const size_t user = (hasPort ? host : url).rfind('@'); user != kNowhere) {
    found.push_back(url.substr(0, user));
    url.remove_prefix(user);
  }
  // In an object store, a question mark may be a wildcard.
  const size_t query = url.find('?');
  if (query != kNowhere && (isHttp || url.find('=', query) != kNowhere))
    found.push_back(url.substr(query + 1));
}

void findInUrls(std::string_view text, Secrets& found) {
  for (size_t at = text.find("://"); at != kNowhere;) {
    // A path in quotes may hold spaces.
    const size_t before = text.find_last_of(" \t\n'\"", at);
    const bool isQuoted = before != kNowhere && (text[before] == '\'' || text[before] == '"');
    const size_t end = text.find_first_of(isQuoted ? "\n'\"" : " \t\n'\"", at);
    findInUrl(text.substr(0, at), text.substr(0, end).substr(at + 3), found);
    at = text.find("://", end);
  }
}

/// Whether it may give a value to a secret or to a setting for a key, even if it is misspelled.
bool setsKeys(std::string_view sql) {
  const std::string text = lowerCase(sql);
  const auto has = [&](std::string_view word) { return text.find(word) != kNowhere; };
  static constexpr std::array kSettings{"access_key",   "bearer_token", "encryption_key",
                                        "http_headers", "http_proxy",   "key_id '",
                                        "secret '",     "session_token"};
  static constexpr std::array kQueries{"describe", "from", "insert", "select", "update", "with"};
  if (std::ranges::any_of(kQueries, [&](const char* verb) { return text.starts_with(verb); }))
    return false;  // These are names of columns there.
  const size_t secret = text.find("secret");
  return std::ranges::any_of(kSettings, has) ||
         (secret != kNowhere && has("create") && text.find("type", secret) != kNowhere);
}

/// What stands between any two quotes, and after one that is not closed.
void findInQuotes(std::string_view sql, Secrets& found) {
  for (size_t open = sql.find_first_of("'\"$"); open != kNowhere;) {
    const size_t close = sql.find(sql[open], open + 1);
    found.push_back(sql.substr(open + 1, close - open - 1));
    open = close == kNowhere ? close : sql.find_first_of("'\"$", close + 1);
  }
}

std::string without(std::string_view text, Secrets secrets) {
  std::ranges::sort(secrets, {}, [](std::string_view secret) { return secret.data(); });
  std::string plain;
  size_t copied = 0;
  for (const std::string_view secret : secrets) {
    const size_t begin = secret.data() - text.data();
    if (begin >= copied && !secret.empty()) plain.append(text, copied, begin - copied) += "***";
    if (!secret.empty()) copied = std::max(copied, begin + secret.size());
  }
  return plain.append(text, copied);
}

}  // namespace

std::string withPlainUrls(std::string_view text) {
  Secrets secrets;
  findInUrls(text, secrets);
  // httpfs names the key that a server has refused.
  constexpr std::string_view kRefused = "Invalid Access Key: ";
  if (const size_t at = text.find(kRefused); at != kNowhere)
    secrets.push_back(text.substr(0, text.find('\n', at)).substr(at + kRefused.size()));
  return without(text, std::move(secrets));
}

std::string plainPath(std::string_view path) {
  Secrets secrets;
  if (const size_t at = path.find("://"); at != kNowhere)
    findInUrl(path.substr(0, at), path.substr(at + 3), secrets);
  return without(path, std::move(secrets));
}

std::string withoutCredentials(std::string_view message, std::string_view sql) {
  Secrets secrets;
  findInUrls(sql, secrets);
  const bool hasKeys = setsKeys(sql);
  if (hasKeys) findInQuotes(sql, secrets);
  // DuckDB quotes a piece of the line, which may start in the middle of one.
  if (hasKeys || !secrets.empty()) message = message.substr(0, message.find("\n\nLINE "));
  std::string plain = withPlainUrls(message);
  constexpr std::string_view kNear = " at or near ";  // It may be a key that lacks its quotes.
  if (hasKeys) plain.resize(std::min(plain.size(), plain.find(kNear)));
  constexpr size_t kLeastBytes = 4;  // Less would match the message's own words.
  for (const std::string_view secret : secrets) {
    if (secret.size() >= kLeastBytes) boost::replace_all(plain, secret, "***");
  }
  return plain;
}

}  // namespace kiln
