find_path(ADBC_INCLUDE_DIR arrow-adbc/adbc.h REQUIRED)
kiln_layer(kiln_adbc INTO kiln)
target_include_directories(kiln_adbc SYSTEM PRIVATE ${ADBC_INCLUDE_DIR})
set_source_files_properties(Metadata.cpp PROPERTIES
  COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")
