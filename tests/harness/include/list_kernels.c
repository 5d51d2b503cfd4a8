// Prints the kernels that AMD's comgr, and so the HIP runtime, finds in the code object on stdin.
#include <amd_comgr.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define TRY(call) \
  if ((call) != AMD_COMGR_STATUS_SUCCESS) return fprintf(stderr, "%s failed\n", #call), 1

int main(void) {
  struct stat file;
  if (fstat(0, &file)) return 1;
  char* bytes = malloc(file.st_size);
  size_t size = fread(bytes, 1, file.st_size, stdin), count;

  amd_comgr_data_t data;
  amd_comgr_metadata_node_t root, kernels, kernel, name;
  TRY(amd_comgr_create_data(AMD_COMGR_DATA_KIND_EXECUTABLE, &data));
  TRY(amd_comgr_set_data(data, size, bytes));
  TRY(amd_comgr_get_data_metadata(data, &root));
  TRY(amd_comgr_metadata_lookup(root, "amdhsa.kernels", &kernels));
  TRY(amd_comgr_get_metadata_list_size(kernels, &count));
  for (size_t i = 0; i < count; i++) {
    TRY(amd_comgr_index_list_metadata(kernels, i, &kernel));
    TRY(amd_comgr_metadata_lookup(kernel, ".name", &name));
    TRY(amd_comgr_get_metadata_string(name, &size, NULL));
    char text[size];
    TRY(amd_comgr_get_metadata_string(name, &size, text));
    puts(text);
  }
  return 0;
}
