# What `cmake --install` and the target `package` hold. Every path in them is relative, so the
# result can be moved. The wheel takes the components libraries, python and dependencies.
include(CMakePackageConfigHelpers)

set_target_properties(kiln kiln_device kiln_bench_main PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/kiln")
set_target_properties(kiln-cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../lib/kiln")
target_compile_features(kiln_device INTERFACE cxx_std_20)
install(TARGETS kiln kiln_device EXPORT Kiln
  LIBRARY DESTINATION lib COMPONENT libraries INCLUDES DESTINATION include)
install(FILES LICENSE DESTINATION share/doc/kiln COMPONENT libraries)
install(FILES ThirdParty/README.md RENAME ThirdParty.md DESTINATION share/doc/kiln
  COMPONENT libraries)
# The fetched sources have no text of their licence, which is Kiln's too.
foreach(name flatcc nanoarrow substrait)
  install(FILES LICENSE DESTINATION share/doc/kiln/licenses/${name} COMPONENT libraries)
endforeach()
install(TARGETS kiln-cli DESTINATION bin)
install(TARGETS kiln_bench_main kiln_gtest EXPORT Kiln LIBRARY DESTINATION lib)
install(DIRECTORY include/kiln Tools/Harness/include/kiln DESTINATION include)
install(FILES Examples/CApi.c DESTINATION share/doc/kiln/examples)
install(DIRECTORY Examples/KernelProject DESTINATION share/doc/kiln/examples)
set(binaries lib/libkiln.so lib/libkiln_device.so bin/kiln)
if(TARGET kiln_httpfs)
  list(APPEND binaries lib/libkiln_httpfs.so)
endif()
if(SKBUILD)
  list(APPEND KILN_RELOCATE --part core)  # Python/Remote builds the wheel with the rest.
  install(TARGETS kiln-python LIBRARY DESTINATION . COMPONENT python)
  list(TRANSFORM binaries REPLACE bin/kiln $<TARGET_FILE_NAME:kiln-python>)
  if(TARGET kiln-duckdb)
    list(APPEND binaries duckdb/$<TARGET_FILE_NAME:kiln-duckdb>)
  endif()
else()
  list(APPEND binaries lib/libkiln_bench_main.so)
endif()

install(EXPORT Kiln NAMESPACE kiln:: FILE KilnConfig.cmake DESTINATION lib/cmake/Kiln)
write_basic_package_version_file(KilnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/KilnConfigVersion.cmake DESTINATION lib/cmake/Kiln)

function(kiln_pkg_config name description libraries)
  configure_file(cmake/kiln.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endfunction()
kiln_pkg_config(kiln "A JIT runtime for queries on a GPU or the CPU" "-lkiln -lkiln_device")
kiln_pkg_config(kiln-device "Kiln's devices, memory and kernels, without LLVM" -lkiln_device)

# An ADBC manifest cannot name a path relative to itself, so an archive's has the bare name.
install(CODE "set(PROJECT_VERSION ${PROJECT_VERSION})")
install(CODE "set(manifest [[${PROJECT_SOURCE_DIR}/cmake/kiln.toml.in]])")
install(CODE [[
  get_filename_component(library "${CMAKE_INSTALL_PREFIX}/lib/libkiln.so" ABSOLUTE)
  set(installed "${CMAKE_INSTALL_PREFIX}/etc/adbc/drivers/kiln.toml")
  if(library MATCHES /_CPack_Packages/ OR KILN_WILL_MOVE)
    set(library libkiln.so)
  endif()
  configure_file("${manifest}" "$ENV{DESTDIR}${installed}" @ONLY)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${installed}")
]])

if(KILN_INSTALL_DEPENDENCIES)
  list(JOIN KILN_RELOCATE "]] [[" relocate)
  list(JOIN binaries " " binaries)
  install(CODE "
    execute_process(COMMAND [[${relocate}]] \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" ${binaries}
      COMMAND_ERROR_IS_FATAL ANY)"
    COMPONENT dependencies)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME kiln-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_MONOLITHIC_INSTALL ON)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
