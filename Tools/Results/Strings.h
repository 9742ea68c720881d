#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln::tools {

/// `printf` into a string.
[[gnu::format(printf, 1, 2)]] std::string formatted(const char* format, ...);

std::string_view trimmed(std::string_view text);
std::string lowerCase(std::string_view text);

/// The pieces between `separator`s, empty ones too.
std::vector<std::string> split(std::string_view text, char separator);

/// `text` between two `quote`s, with those inside doubled: the rule of both SQL and CSV.
std::string enclosed(std::string_view text, char quote);

/// `text` as a JSON string, with its quotes.
std::string jsonString(std::string_view text);

/// @throws InputError  The file cannot be read.
std::string readFile(const std::string& path);

/// @throws InputError  The file cannot be written. An older one is then kept.
void writeFile(const std::string& path, std::string_view text);

}  // namespace kiln::tools
