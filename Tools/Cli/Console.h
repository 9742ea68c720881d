#pragma once

#include <cstddef>
#include <exception>
#include <string>
#include <string_view>

namespace kiln::tools {

/// Whoever read standard output has closed it, as `head` does.
class ReaderLeft : public std::exception {};

/// Makes the C library read text as UTF-8, which is what SQL and results are.
void useUtf8();

/// Writes to standard output or the file in its place, unbuffered. On a terminal, control
/// characters are spelled out.
/// @throws ReaderLeft, InterruptedError, Error
void print(std::string_view text);

/// Makes `print` write to a file, which is emptied; or with no `path`, to standard output again.
/// @throws InputError  It cannot be opened. Nothing changes then.
void redirectOutput(const std::string& path);
bool isOutputRedirected();
/// In characters; 0 unless `print` writes to a terminal that knows its size.
size_t outputWidth();

/// With the home folder in place of a leading `~`.
std::string withHome(const std::string& path);

/// Prints and empties `pending` once it is long enough to be worth a system call.
void printIfLong(std::string& pending);

/// Writes a line to standard error, with control characters spelled out.
void printNote(std::string_view line);
void printError(const std::exception& error);

/// Allows a status line on standard error, if that is a terminal, and says whether it is. Printing
/// to anything but a file ends that, since the line would overwrite what is printed.
bool beginStatus();
/// Replaces the status line. Any other output erases it, as empty text does. Thread-safe.
void showStatus(std::string_view text);

/// In characters; 0 if `descriptor` is not a terminal that knows its size.
size_t terminalWidth(int descriptor);

}  // namespace kiln::tools
