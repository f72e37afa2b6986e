# libfabric and rdma-core are loaded at run time, so a build takes only their headers.
find_path(LIBFABRIC_INCLUDE_DIR rdma/fi_rma.h HINTS /opt/amazon/efa/include)
find_path(RDMA_CORE_INCLUDE_DIR infiniband/efadv.h)
option(STELE_RDMA "Build the fabrics that need libfabric and rdma-core" ON)

file(GLOB sources CONFIGURE_DEPENDS *.cc local/*.cc)
add_library(stele_rdma STATIC ${sources})
target_link_libraries(stele_rdma PUBLIC stele_base ${CMAKE_DL_LIBS})
stele_export_headers(stele_rdma)

if(STELE_RDMA AND LIBFABRIC_INCLUDE_DIR AND RDMA_CORE_INCLUDE_DIR)
  file(GLOB sources CONFIGURE_DEPENDS ofi/*.cc srd/*.cc verbs/*.cc)
  target_sources(stele_rdma PRIVATE ${sources})
  target_include_directories(stele_rdma SYSTEM PRIVATE
                             ${LIBFABRIC_INCLUDE_DIR} ${RDMA_CORE_INCLUDE_DIR})
else()
  if(STELE_RDMA)
    message(WARNING "Only the fabrics 'local' and 'none' will be built. The others need the "
                    "headers of libfabric and rdma-core (libfabric-dev and libibverbs-dev).")
  endif()
  target_sources(stele_rdma PRIVATE absent/absent.cc)
endif()
