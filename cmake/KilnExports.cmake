# libkiln and libkiln_device export only what the installed headers declare. Tests need more, so
# with them each library has a variant in internal/, of the same objects and name, that exports all.
block()
  set(folder ${PROJECT_BINARY_DIR}/exports)
  set(script ${PROJECT_SOURCE_DIR}/Tools/Dev/exports.py)
  set(objects $<TARGET_OBJECTS:kiln_shared> $<TARGET_OBJECTS:kiln_cudamgr>)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.h)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${folder}/Exports.map ${folder}/Table.o ${folder}/Thunks.o
    COMMAND Python3::Interpreter -B ${script} --clang ${KILN_CLANG} --nm ${CMAKE_NM} ${objects}
    DEPENDS ${script} ${headers} ${objects} kiln_shared kiln_cudamgr
    WORKING_DIRECTORY ${folder} COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(kiln_exports DEPENDS ${folder}/Exports.map)
  target_link_options(kiln_device PRIVATE ${folder}/Table.o)
  target_link_options(kiln PRIVATE ${folder}/Thunks.o)

  foreach(name kiln_device kiln)
    add_dependencies(${name} kiln_exports)
    set_property(TARGET ${name} PROPERTY LINK_DEPENDS ${folder}/Exports.map)
    target_link_options(${name} PRIVATE
      LINKER:--version-script=${folder}/Exports.map LINKER:--undefined-version)
    if(KILN_BUILD_TESTS)
      get_target_property(parts ${name} LINK_LIBRARIES)
      list(REMOVE_ITEM parts kiln_device)
      set_property(TARGET ${name}_internal APPEND PROPERTY LINK_LIBRARIES ${parts})
    endif()
  endforeach()
endblock()
