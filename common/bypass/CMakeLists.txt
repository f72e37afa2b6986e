# libstele-preload.so compiles these too, so they may use only libc and headers.
stele_library(stele_bypass stele_base)
