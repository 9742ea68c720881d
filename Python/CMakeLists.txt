find_package(Python 3.10 REQUIRED
  COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The build folder's python/ can go on PYTHONPATH.
set(package ${PROJECT_BINARY_DIR}/python/kiln)

block()
  set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)  # For nanobind's own sources.
  file(GLOB sources CONFIGURE_DEPENDS Native/*.cpp)
  nanobind_add_module(kiln-python STABLE_ABI NB_DOMAIN kiln NB_SUPPRESS_WARNINGS ${sources})
endblock()
target_include_directories(kiln-python PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(kiln-python PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln-python PRIVATE kiln)
set_target_properties(kiln-python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
  COMPILE_WARNING_AS_ERROR "${CMAKE_COMPILE_WARNING_AS_ERROR}"
  BUILD_RPATH "$ORIGIN/lib;$ORIGIN/lib/kiln;$ORIGIN/../../lib;$ORIGIN/../../lib/kiln"
  INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/lib/kiln")

if(NOT KILN_SANITIZER)
  add_subdirectory(${PROJECT_SOURCE_DIR}/QueryEngine/Extension ${PROJECT_BINARY_DIR}/Extension)
endif()
if(TARGET kiln-duckdb)
  add_dependencies(kiln-python kiln-duckdb)
endif()

# As in a wheel, the package has private libraries, since Python may have loaded others.
if(KILN_INSTALL_DEPENDENCIES AND NOT SKBUILD AND NOT KILN_SANITIZER)
  set_property(TARGET kiln-python PROPERTY LINK_DEPENDS ${PROJECT_SOURCE_DIR}/Tools/Dev/relocate.py)
  set(libraries lib/libkiln.so lib/libkiln_device.so)
  if(TARGET kiln_httpfs)
    list(APPEND libraries lib/libkiln_httpfs.so)
    set_property(TARGET kiln-python APPEND PROPERTY LINK_DEPENDS $<TARGET_FILE:kiln_httpfs>)
  endif()
  list(TRANSFORM libraries PREPEND ${PROJECT_BINARY_DIR}/ OUTPUT_VARIABLE built)
  add_custom_command(TARGET kiln-python POST_BUILD VERBATIM WORKING_DIRECTORY ${package}
    COMMAND ${CMAKE_COMMAND} -E rm -rf lib
    COMMAND ${CMAKE_COMMAND} -E make_directory lib
    COMMAND ${CMAKE_COMMAND} -E copy ${built} lib
    COMMAND ${KILN_RELOCATE} . ${libraries} $<TARGET_FILE_NAME:kiln-python>)
endif()

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kiln
  kiln/*.py kiln/*.pyi kiln/py.typed)
foreach(file ${files})
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kiln/${file} ${package}/${file} SYMBOLIC)
endforeach()
