// Linked into every test program of a build with KILN_SANITIZER.

extern "C" {

/// LLVM is not instrumented, but its allocators' inline code is, and the two would disagree.
const char* __asan_default_options() {
  return "allow_user_poisoning=0:detect_container_overflow=0:allocator_may_return_null=1";
}

/// DuckDB 1.5.1 compares the text of an error after freeing it. That decides only its ADBC status,
/// and Kiln goes by the message, which was copied before.
const char* __asan_default_suppressions() { return "interceptor_name:strcmp\n"; }

const char* __ubsan_default_options() { return "print_stacktrace=1"; }

const char* __tsan_default_options() { return "halt_on_error=1:second_deadlock_stack=1"; }

/// The locks inside LLVM's libraries are hidden from its inline code, which is instrumented.
const char* __tsan_default_suppressions() { return "race:llvm::\n"; }
}
