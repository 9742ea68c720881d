# Adds `std::string_view kiln::<function>()`, which returns the bytes of `file`, to an object library
# of the current folder. The bytes are aligned to 64.
function(kiln_embed target function file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [=[
#include <string_view>

asm(".pushsection .rodata.@function@, \"a\"\n"
    ".balign 64\n"
    "@function@Begin: .incbin \"@file@\"\n"
    "@function@End:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char @function@Begin[], @function@End[];

namespace kiln {
std::string_view @function@() { return {@function@Begin, @function@End}; }
}
]=])
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file})
endfunction()
