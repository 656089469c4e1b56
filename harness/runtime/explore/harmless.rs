//! Library functions through which two copies cannot affect each other. Any other call counts as sharing.

/// A name that ends in `*` is a prefix.
const HARMLESS: &str = "
    mem* bcmp bzero strlen strnlen strcmp strncmp strcasecmp strncasecmp strcpy strncpy stpcpy strcat strncat strchr
    strrchr strstr strspn strcspn strdup strndup strtok_r strtol strtoll strtoul strtoull strtod strtof atoi atol
    __isoc23_strto* strerror_r __xpg_strerror_r __ctype_* toupper tolower qsort bsearch abs labs
    __memcpy_chk __memmove_chk __memset_chk __stack_chk_fail __errno_location __tls_get_addr
    __libc_malloc __libc_calloc __libc_realloc __libc_memalign __libc_free malloc_usable_size
    mmap mmap64 munmap mprotect sigaltstack getauxval getpid gettid getuid geteuid getgid getegid isatty
    gnu_get_libc_version dl_iterate_phdr
    printf fprintf vprintf vfprintf sprintf snprintf vsnprintf __printf_chk __fprintf_chk __snprintf_chk
    __vsnprintf_chk puts fputs putchar fputc fwrite fflush
    fstat fstat64 lseek lseek64 fcntl
    pthread_self pthread_equal pthread_attr_* pthread_getattr_np pthread_setname_np pthread_getname_np pthread_detach
    pthread_key_* pthread_getspecific pthread_setspecific pthread_mutex_init pthread_mutex_destroy pthread_mutexattr_*
    pthread_cond_init pthread_cond_destroy pthread_condattr_* pthread_rwlock_init pthread_rwlock_destroy
    sqrt* cbrt* pow powf exp expf exp2* expm1* log logf log2* log10* log1p* sin sinf sinh* sincos* cos cosf cosh* tan
    tanf tanh* asin* acos* atan* floor* ceil* round* trunc* rint* fabs* fmod* fma fmaf fmin* fmax* hypot* ldexp* frexp*
    _Unwind_* __gxx_personality_v0 __cxa_thread_atexit_impl __cxa_thread_atexit __cxa_allocate_exception __cxa_throw
    __cxa_rethrow __cxa_begin_catch __cxa_end_catch __cxa_free_exception __dynamic_cast _Znw* _Zna* _Zdl* _Zda*
    _ZNSa* _ZNSt7__cxx1112basic_string* _ZNKSt7__cxx1112basic_string* _ZSt11_Hash_bytes* _ZSt18_Rb_tree_*
";

pub fn contains(symbol: &[u8]) -> bool {
    HARMLESS.split_ascii_whitespace().any(|entry| match entry.strip_suffix('*') {
        Some(prefix) => symbol.starts_with(prefix.as_bytes()),
        None => symbol == entry.as_bytes(),
    })
}
