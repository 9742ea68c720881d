# LLVM is linked statically, and only the layers that name kiln_llvm may use it.
add_library(kiln_llvm INTERFACE)
llvm_map_components_to_libnames(llvm_libraries
  core bitreader bitwriter irreader linker passes orcjit native NVPTXCodeGen NVPTXDesc NVPTXInfo)
target_include_directories(kiln_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(kiln_llvm INTERFACE ${llvm_libraries})

foreach(layer Arrow Plan Device Ir Intrinsics Target Storage Readers Optimizer Split Codegen Import
    Execution Engine Httpfs DuckDb Sql Toolkit Bench Api Adbc)
  add_subdirectory(${layer})
endforeach()
