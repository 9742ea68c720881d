include(KilnEmbed)

kiln_layer(kiln_import INTO kiln USES Boost::json)

# Substrait's messages are read by their descriptors, which come from ThirdParty/sources.txt.
find_path(SUBSTRAIT_SOURCE_DIR algebra_pb2.py PATH_SUFFIXES src/substrait
  PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH REQUIRED)
file(GLOB_RECURSE modules ${SUBSTRAIT_SOURCE_DIR}/*_pb2.py)
set(extract ${PROJECT_SOURCE_DIR}/Tools/Dev/descriptors.py)
add_custom_command(OUTPUT substrait.descriptors DEPENDS ${extract} ${modules} VERBATIM
  COMMAND Python3::Interpreter -B ${extract} substrait.descriptors ${modules})
kiln_embed(kiln_import substraitDescriptors ${CMAKE_CURRENT_BINARY_DIR}/substrait.descriptors)
