#pragma once

#include <string>
#include <string_view>

namespace kiln {

/// `text` with `***` for the user, the password and the query of each URL in it.
std::string withPlainUrls(std::string_view text);

/// The same for one path or URL, whatever characters it holds.
std::string plainPath(std::string_view path);

/// A message about `sql`, which may be wrong, with none of the credentials that either has in a URL
/// or that `sql` has in a secret or a setting.
std::string withoutCredentials(std::string_view message, std::string_view sql);

}  // namespace kiln
