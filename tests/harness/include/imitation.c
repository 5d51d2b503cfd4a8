// Imitates `lld` and `opt` for a release of which only libLLVM can be had.
//
// As `lld`, it merges the bitcode among its inputs, hides what a shared object would not export, and runs
// that release's optimiser and back end. LLVM 22's lld links the object. It knows no archive of bitcode,
// and no partitions.

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// LLVM's C interface, in which every handle is a pointer.
typedef void *Handle;
Handle LLVMContextCreate(), LLVMCreateTargetMachine(), LLVMCreatePassBuilderOptions(), LLVMRunPasses(),
    LLVMCreateTargetDataLayout(), LLVMGetFirstFunction(), LLVMGetNextFunction(), LLVMGetFirstGlobal(),
    LLVMGetNextGlobal(), LLVMGetFirstGlobalAlias(), LLVMGetNextGlobalAlias(), LLVMIsAGlobalAlias();
char *LLVMGetTarget(), *LLVMGetErrorMessage();
int LLVMCreateMemoryBufferWithContentsOfFile(), LLVMParseIRInContext(), LLVMLinkModules2(),
    LLVMGetTargetFromTriple(), LLVMTargetMachineEmitToFile(), LLVMWriteBitcodeToFile(), LLVMPrintModuleToFile(),
    LLVMIsDeclaration(), LLVMGetVisibility(), LLVMGetLinkage();
void LLVMInitializeAMDGPUTargetInfo(), LLVMInitializeAMDGPUTarget(), LLVMInitializeAMDGPUTargetMC(),
    LLVMInitializeAMDGPUAsmPrinter(), LLVMInitializeAMDGPUAsmParser(), LLVMParseCommandLineOptions(),
    LLVMSetModuleDataLayout(), LLVMSetLinkage(), LLVMSetComdat(), LLVMGetVersion(), LLVMContextSetDiscardValueNames(),
    LLVMPassBuilderOptionsSetLoopVectorization(), LLVMPassBuilderOptionsSetSLPVectorization();
enum { HIDDEN = 1, PIC = 2, OBJECT = 1 };
enum { EXTERNAL = 0, LINK_ONCE = 2, LINK_ONCE_ODR = 3, WEAK = 5, WEAK_ODR = 6, INTERNAL = 8 };

// By these kiln knows the two programs.
const char MESSAGES[] = "target emulation unknown: -m or at least one .o file required"
                        "llvm .bc -> .bc modular optimizer and analysis printer";

static void fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static const char *after(const char *word, const char *prefix) {
  return strncmp(word, prefix, strlen(prefix)) ? NULL : word + strlen(prefix);
}

static bool is_bitcode(const char *path) {
  char magic[2] = "";
  FILE *file = fopen(path, "rb");
  return file && fread(magic, 1, 2, file) + fclose(file) == 2 && !memcmp(magic, "BC", 2);
}

static void keep(Handle symbol) {
  int linkage = LLVMGetLinkage(symbol);
  if (linkage == LINK_ONCE || linkage == LINK_ONCE_ODR) LLVMSetLinkage(symbol, linkage == LINK_ONCE ? WEAK : WEAK_ODR);
}

static void hide(Handle symbol) {
  int linkage = LLVMGetLinkage(symbol);
  bool is_shared = linkage == EXTERNAL || linkage == WEAK || linkage == WEAK_ODR;
  if (LLVMIsDeclaration(symbol) || !is_shared) return;
  if (!LLVMIsAGlobalAlias(symbol)) LLVMSetComdat(symbol, NULL);
  if (LLVMGetVisibility(symbol) == HIDDEN) LLVMSetLinkage(symbol, INTERNAL);
}

static void each_symbol(Handle module, void (*change)(Handle)) {
  for (Handle next = LLVMGetFirstFunction(module); next; next = LLVMGetNextFunction(next)) change(next);
  for (Handle next = LLVMGetFirstGlobal(module); next; next = LLVMGetNextGlobal(next)) change(next);
  for (Handle next = LLVMGetFirstGlobalAlias(module); next; next = LLVMGetNextGlobalAlias(next)) change(next);
}

int main(int count, char **words) {
  bool is_opt = !strcmp(strrchr(words[0], '/') + 1, "opt"), is_partial = false, as_text = false;
  const char *processor = "", *features = "", *passes = NULL, *output = NULL, *value;
  const char *options[count + 1], *rest[count + 4];
  char *error, pipeline[] = "lto<O2>", object[] = "imitation-XXXXXX";
  int option_count = 1, rest_count = 1, level = 2;
  Handle context = LLVMContextCreate(), program = NULL, buffer, module, target;
  LLVMContextSetDiscardValueNames(context, !is_opt);
  options[0] = rest[0] = "ld.lld";
  for (int i = 1; i < count; i++) {
    const char *word = words[i], *bare = after(word, "-plugin-opt=") ? after(word, "-plugin-opt=") : word;
    if (!strcmp(word, "--version")) {
      unsigned major, minor, patch;
      LLVMGetVersion(&major, &minor, &patch);
      return printf("LLD %u.%u.%u (an imitation)\n", major, minor, patch) < 0;
    }
    if (!strcmp(word, "-flavor")) i++;
    else if (!strcmp(word, "-o")) output = words[++i];
    else if (!strcmp(word, "-S")) as_text = true;
    else if (!strcmp(word, "-disable-debug-info-type-map")) continue;
    else if ((value = after(bare, "mcpu=")) || (value = after(bare, "-mcpu="))) processor = value;
    else if ((value = after(bare, "-mattr="))) features = value;
    else if ((value = after(word, "-passes=")) || (value = after(word, "--lto-newpm-passes="))) passes = value;
    else if ((value = after(word, "-plugin-opt=O"))) pipeline[5] = *value;
    else if ((value = after(word, "--lto-CGO"))) level = atoi(value);
    else if (*bare == '-' && (is_opt || bare != word)) options[option_count++] = bare;
    else if (is_opt || is_bitcode(word)) {
      if (LLVMCreateMemoryBufferWithContentsOfFile(word, &buffer, &error)) fail(error);
      if (LLVMParseIRInContext(context, buffer, &module, &error)) fail(error);
      // Merging would drop a link-once symbol that no earlier module uses.
      if (!is_opt) each_symbol(module, keep);
      if (program && LLVMLinkModules2(program, module)) fail("cannot merge the modules");
      if (!program) program = module;
    } else {
      is_partial |= !strcmp(word, "-r");
      rest[rest_count++] = word;
    }
  }

  if (program) {
    LLVMInitializeAMDGPUTargetInfo(), LLVMInitializeAMDGPUTarget(), LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter(), LLVMInitializeAMDGPUAsmParser();
    LLVMParseCommandLineOptions(option_count, options, "");
    const char *triple = LLVMGetTarget(program);
    if (LLVMGetTargetFromTriple(triple, &target, &error)) fail(error);
    Handle machine = LLVMCreateTargetMachine(target, triple, processor, features, level, PIC, 0);
    LLVMSetModuleDataLayout(program, LLVMCreateTargetDataLayout(machine));
    if (!is_opt && !is_partial) each_symbol(program, hide);
    Handle tuning = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetLoopVectorization(tuning, true), LLVMPassBuilderOptionsSetSLPVectorization(tuning, true);
    Handle failure = LLVMRunPasses(program, passes ? passes : is_opt ? "verify" : pipeline, machine, tuning);
    if (failure) fail(LLVMGetErrorMessage(failure));
    if (is_opt) return as_text ? LLVMPrintModuleToFile(program, output, &error) : LLVMWriteBitcodeToFile(program, output);
    close(mkstemp(object));
    if (LLVMTargetMachineEmitToFile(machine, program, object, OBJECT, &error)) fail(error);
    rest[rest_count++] = object;
  }
  rest[rest_count++] = "-o", rest[rest_count++] = output, rest[rest_count] = NULL;
  int status;
  if (!fork()) return execv("/usr/lib/llvm-22/bin/ld.lld", (char **)rest);
  wait(&status);
  if (program) unlink(object);
  return status != 0;
}
