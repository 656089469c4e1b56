//! Functions of the system's libraries through which two copies cannot affect each other. Any other call counts as
//! sharing, and so does a function of the same name in any other library.

const LIBRARIES: [&str; 5] = ["libc.so.6", "libm.so.6", "libpthread.so.0", "libstdc++.so.6", "libgcc_s.so.1"];
/// The name of the dynamic loader goes on with that of the processor.
const LOADER: &[u8] = b"ld-linux-";

const FUNCTIONS: &str = "
    memcpy mempcpy memmove memset memcmp memchr memrchr memmem bcmp bzero strlen strnlen strcmp strncmp strcasecmp
    strncasecmp strcpy strncpy stpcpy strcat strncat strchr strrchr strstr strspn strcspn strdup strndup strtok_r strtol
    strtoll strtoul strtoull strtod strtof atoi atol __isoc23_strtol __isoc23_strtoll __isoc23_strtoul __isoc23_strtoull
    strerror_r __xpg_strerror_r __ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc toupper tolower qsort bsearch abs
    labs __memcpy_chk __memmove_chk __memset_chk __stack_chk_fail __errno_location __tls_get_addr
    __libc_malloc __libc_calloc __libc_realloc __libc_memalign __libc_free malloc_usable_size
    mmap mmap64 munmap mprotect sigaltstack getauxval getpid gettid getuid geteuid getgid getegid isatty
    epoll_create1 eventfd socketpair gnu_get_libc_version dl_iterate_phdr __libc_current_sigrtmin __libc_current_sigrtmax
    printf fprintf vprintf vfprintf sprintf snprintf vsnprintf __printf_chk __fprintf_chk __snprintf_chk
    __vsnprintf_chk puts fputs putchar fputc fwrite fflush fcntl
    pthread_self pthread_equal pthread_getattr_np pthread_setname_np pthread_getname_np pthread_detach
    pthread_attr_init pthread_attr_destroy pthread_attr_getstack pthread_attr_setstack pthread_attr_getstacksize
    pthread_attr_setstacksize pthread_attr_getguardsize pthread_attr_setguardsize pthread_attr_getdetachstate
    pthread_attr_setdetachstate
    pthread_key_create pthread_key_delete pthread_getspecific pthread_setspecific
    pthread_mutex_init pthread_mutex_destroy pthread_mutexattr_init pthread_mutexattr_destroy pthread_mutexattr_settype
    pthread_mutexattr_setrobust pthread_cond_init pthread_cond_destroy pthread_condattr_init pthread_condattr_destroy
    pthread_condattr_setclock pthread_rwlock_init pthread_rwlock_destroy pthread_spin_init pthread_spin_destroy
    pthread_barrier_init pthread_barrier_destroy sem_init sem_destroy
    mtx_init mtx_destroy cnd_init cnd_destroy thrd_current thrd_equal tss_create tss_delete tss_get tss_set
    _Unwind_RaiseException _Unwind_Resume _Unwind_DeleteException _Unwind_Backtrace _Unwind_GetIP _Unwind_GetIPInfo
    _Unwind_SetIP _Unwind_SetGR _Unwind_GetCFA _Unwind_GetRegionStart _Unwind_GetLanguageSpecificData
    _Unwind_GetDataRelBase _Unwind_GetTextRelBase _Unwind_FindEnclosingFunction
    __gxx_personality_v0 __cxa_thread_atexit_impl __cxa_thread_atexit __cxa_allocate_exception __cxa_throw
    __cxa_rethrow __cxa_begin_catch __cxa_end_catch __cxa_free_exception __dynamic_cast _ZSt11_Hash_bytesPKvmm
";

/// Each also has a form for `float`, which ends in `f`, and one for `long double`, in `l`.
const MATHEMATICS: &str = "
    sqrt cbrt pow exp exp2 expm1 log log2 log10 log1p sin sinh sincos cos cosh tan tanh asin asinh acos acosh atan atan2
    atanh floor ceil round roundeven trunc rint fabs fmod fma fmin fmax hypot ldexp frexp
";

/// How the mangled names of whole C++ families begin: `new`, `delete`, `std::allocator`, `std::string` and the tree
/// behind `std::map`.
const FAMILIES: &str =
    "_Znw _Zna _Zdl _Zda _ZNSa _ZNSt7__cxx1112basic_string _ZNKSt7__cxx1112basic_string _ZSt18_Rb_tree_";

pub fn is_system_library(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    name.starts_with(LOADER) || LIBRARIES.iter().any(|library| library.as_bytes() == name)
}

pub fn contains(symbol: &[u8]) -> bool {
    let names = |list: &'static str| list.split_ascii_whitespace().map(str::as_bytes);
    names(FUNCTIONS).any(|name| name == symbol)
        || names(MATHEMATICS).any(|name| matches!(symbol.strip_prefix(name), Some(b"" | b"f" | b"l")))
        || names(FAMILIES).any(|prefix| symbol.starts_with(prefix))
}
