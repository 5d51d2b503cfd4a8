# A HIP program with relocatable device code. To link it through kiln: make LAUNCHER=kiln
HIPCXX = /usr/lib/llvm-19/bin/clang++
ARCHS = gfx90a gfx906
FLAGS = -O3 -fgpu-rdc --rocm-path=/usr $(ARCHS:%=--offload-arch=%)
DEVICE_LIBRARIES = $(wildcard /usr/lib/*/amdgcn/bitcode)
OBJECTS = boundary.o gas.o main.o sweeps.o

solver: $(OBJECTS)
	$(LAUNCHER) $(HIPCXX) $(FLAGS) --hip-link $^ -lamdhip64 -o $@

%.o: %.hip solver.h
	$(HIPCXX) $(FLAGS) -std=c++17 --rocm-device-lib-path=$(DEVICE_LIBRARIES) -c $< -o $@

objects: $(OBJECTS)

clean:
	rm -f solver $(OBJECTS)

.PHONY: objects clean
