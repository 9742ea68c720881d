#pragma once

// For the C source of a host's own functions; see docs/user-code.md.

// NOLINTBEGIN(modernize-use-using): this is C.

#include <stdbool.h>
#include <stdint.h>

/// A scalar function, or an aggregate's NAME_finish, may take the address of one of these as its
/// last parameter. One that returns text must.
typedef struct kiln_call {
  /// For a function that takes or returns text: memory of any alignment, for this call alone. A
  /// text result starts here, and the function returns its length.
  char* room;
  int32_t room_bytes;
  /// If this, or the length of a text result, is above `room_bytes`, the outcome is dropped, and
  /// the function is called again with that much room.
  int32_t wanted_bytes;
  bool is_null;  ///< Set it for a NULL result.
  bool failed;   ///< Set it to fail the query.
} kiln_call;

// NOLINTEND(modernize-use-using)
