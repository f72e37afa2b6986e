# What `cmake --install` installs, and the Debian package that `cpack -G DEB` makes of it.

include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME programs)
set(samples packaging/server.conf packaging/proxy.conf)
set(units packaging/stele-server.service packaging/stele-proxy.service)

foreach(program stele-server stele-proxy stele-cluster stele-doctor stele-run)
  if(TARGET ${program})
    install(TARGETS ${program})
  endif()
endforeach()
if(TARGET stele-fake-efa)
  install(TARGETS stele-fake-efa DESTINATION lib/stele)
endif()
install(FILES ${samples} ${units} DESTINATION ${CMAKE_INSTALL_DATADIR}/stele)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

# Only the package writes outside the prefix, so that anyone can install into a folder of their own.
install(FILES ${samples} DESTINATION /etc/stele COMPONENT system EXCLUDE_FROM_ALL)
install(FILES ${units} DESTINATION lib/systemd/system COMPONENT system EXCLUDE_FROM_ALL)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} stele programs /
                                 ${PROJECT_BINARY_DIR} stele system /)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The Stele project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${PROJECT_DESCRIPTION}")
set(CPACK_PACKAGE_DESCRIPTION
    "stele-server keeps values in memory that is registered for remote reads.
stele-proxy runs beside an application, looks like Redis to it, and answers
GET with a one-sided read over EFA, InfiniBand, RoCE or shared memory.
stele-run carries an application's connections to it through shared memory.
stele-cluster sets up servers as a cluster with failover, by way of etcd.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dpkg-shlibdeps cannot see libraries that are loaded at run time, nor the postinst's useradd.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ibverbs-providers, libfabric1, libibverbs1, passwd")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS redis-tools)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS etcd-server)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/packaging/debian/)
include(CPack)
