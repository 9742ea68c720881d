#pragma once

// The entry points of the ADBC driver, for C and C++. All else is in ADBC's own header.

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): for C too.

#ifdef __cplusplus
extern "C" {
#endif

struct AdbcError;

/// Fills the `AdbcDriver` at `driver`, and returns an `AdbcStatusCode`.
/// @param version  `ADBC_VERSION_1_1_0` or `ADBC_VERSION_1_0_0`.
uint8_t AdbcKilnInit(int version, void* driver, struct AdbcError* error);

/// The same, by the name that a driver manager tries last.
uint8_t AdbcDriverInit(int version, void* driver, struct AdbcError* error);

#ifdef __cplusplus
}
#endif
