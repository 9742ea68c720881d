#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace kiln::tools {

/// Whoever read standard output has closed it, as `head` does.
class ReaderLeft : public std::exception {};

/// Makes the C library read text as UTF-8, which is what SQL and results are.
void useUtf8();

/// Writes to standard output, unbuffered. On a terminal, control characters are spelled out.
/// @throws ReaderLeft, InterruptedError, Error
void print(std::string_view text);

/// Prints and empties `pending` once it is long enough to be worth a system call.
void printIfLong(std::string& pending);

/// Writes a line to standard error, with control characters spelled out.
void printNote(std::string_view line);
void printError(const std::exception& error);

/// Keeps a line on standard error up to date, if that is a terminal. Any other output erases it.
void showLoadProgress(std::string_view table, uint64_t rowsDone, uint64_t rowsTotal, bool finished);

/// In characters; 0 if `descriptor` is not a terminal that knows its size.
size_t terminalWidth(int descriptor);

}  // namespace kiln::tools
