# racehorse has CMake include this before each project(), below the values that it needs. Once the whole project has
# been read, it adds to each target's options. So it does not matter how the project sets its flags and launchers, and
# CMake's own checks of the compiler see none of this.

if(RACEHORSE_THEIR_INCLUDE)
  foreach(racehorse_file IN LISTS RACEHORSE_THEIR_INCLUDE)
    include("${racehorse_file}")
  endforeach()
endif()
if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "racehorse needs CMake 3.20 or later, and this is ${CMAKE_VERSION}")
elseif(COMMAND racehorse_adapt_folder)
  return()
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

function(racehorse_instrument target)
  # The plain build has judged the warnings. Under link-time optimisation, gcc would instrument too late.
  set(options -fsanitize=thread -w -fno-lto ${RACEHORSE_COMPILE_OPTIONS})
  foreach(option IN LISTS options)
    set_property(TARGET ${target} APPEND PROPERTY COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:C,CXX>:${option}>")
  endforeach()
  # These are the flags of `native::flags`, which says why.
  foreach(language C CXX)
    if(RACEHORSE_TELLS_VOLATILE_APART AND CMAKE_${language}_COMPILER_VERSION VERSION_GREATER_EQUAL 11)
      set_property(TARGET ${target} APPEND PROPERTY COMPILE_OPTIONS
        "$<$<COMPILE_LANG_AND_ID:${language},GNU>:--param=tsan-distinguish-volatile=1>"
        "$<$<COMPILE_LANG_AND_ID:${language},GNU>:--param=tsan-instrument-func-entry-exit=0>"
        "$<$<COMPILE_LANG_AND_ID:${language},GNU>:-fno-optimize-sibling-calls>"
        "$<$<COMPILE_LANG_AND_ID:${language},Clang>:SHELL:-mllvm -tsan-distinguish-volatile>")
    endif()
  endforeach()
endfunction()

function(racehorse_link_program target)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" configuration)
  get_directory_property(flags DIRECTORY "${folder}" DEFINITION CMAKE_EXE_LINKER_FLAGS)
  foreach(property LINK_FLAGS LINK_FLAGS_${configuration} LINK_OPTIONS LINK_LIBRARIES)
    get_property(more TARGET ${target} PROPERTY ${property})
    list(APPEND flags ${more})
  endforeach()
  # The runtime needs the dynamic loader. A static program only has to link, and is then listed as not checked.
  if(flags MATCHES "(^|[ ;])-static(-pie)?($|[ ;])")
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${RACEHORSE_STUBS})
  else()
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${RACEHORSE_RUNTIME})
    racehorse_watch_link(${target})
  endif()
endfunction()

# racehorse looks at each program and shared library as it is linked.
function(racehorse_watch_link target)
  get_property(theirs TARGET ${target} PROPERTY RULE_LAUNCH_LINK)
  set_property(TARGET ${target} PROPERTY RULE_LAUNCH_LINK "${RACEHORSE_LINK_LAUNCHER} ${theirs}")
endfunction()

# Sets the property to this folder, with the place for moved files before it if it lies outside the build folder.
function(racehorse_move_output target property output)
  if(output MATCHES "^\\$<")
    # Each value that a generator expression can give follows a colon or a comma.
    string(REGEX REPLACE "([:,])/" "\\1${RACEHORSE_MOVED}/" moved "${output}")
    string(REPLACE "${RACEHORSE_MOVED}${CMAKE_BINARY_DIR}" "${CMAKE_BINARY_DIR}" moved "${moved}")
    set_property(TARGET ${target} PROPERTY ${property} "${moved}")
  elseif(output)
    get_property(base TARGET ${target} PROPERTY BINARY_DIR)
    cmake_path(ABSOLUTE_PATH output BASE_DIRECTORY "${base}" NORMALIZE)
    cmake_path(GET CMAKE_BINARY_DIR PARENT_PATH ours)
    cmake_path(IS_PREFIX ours "${output}" is_inside)
    if(NOT is_inside)
      set_property(TARGET ${target} PROPERTY ${property} "${RACEHORSE_MOVED}${output}")
    endif()
  endif()
endfunction()

# Flavors would overwrite each other's files in the source tree, which is not ours to write to anyway.
function(racehorse_keep_output_inside target)
  get_directory_property(own_type DIRECTORY "${folder}" DEFINITION CMAKE_BUILD_TYPE)
  string(TOUPPER "${own_type};${CMAKE_BUILD_TYPE};${CMAKE_CONFIGURATION_TYPES}" configurations)
  foreach(kind RUNTIME LIBRARY ARCHIVE)
    get_property(output TARGET ${target} PROPERTY ${kind}_OUTPUT_DIRECTORY)
    if(NOT output AND kind STREQUAL RUNTIME)
      get_directory_property(output DIRECTORY "${folder}" DEFINITION EXECUTABLE_OUTPUT_PATH)
    elseif(NOT output)
      get_directory_property(output DIRECTORY "${folder}" DEFINITION LIBRARY_OUTPUT_PATH)
    endif()
    racehorse_move_output(${target} ${kind}_OUTPUT_DIRECTORY "${output}")
    foreach(configuration ${configurations})
      get_property(output TARGET ${target} PROPERTY ${kind}_OUTPUT_DIRECTORY_${configuration})
      racehorse_move_output(${target} ${kind}_OUTPUT_DIRECTORY_${configuration} "${output}")
    endforeach()
  endforeach()
endfunction()

function(racehorse_adapt_folder folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(NOT type MATCHES "^(EXECUTABLE|(STATIC|SHARED|MODULE|OBJECT)_LIBRARY)$")
      continue()
    endif()
    racehorse_keep_output_inside(${target})
    # A framework's own steps would only dilute the search.
    if(NOT target IN_LIST RACEHORSE_FRAMEWORKS)
      set_property(TARGET ${target} APPEND PROPERTY COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:C,CXX>:-g>")
      if(RACEHORSE_IS_INSTRUMENTED)
        racehorse_instrument(${target})
      endif()
    elseif(RACEHORSE_IS_INSTRUMENTED)
      # Its functions have to be in its objects, where they can be told from the project's.
      set_property(TARGET ${target} APPEND PROPERTY COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:C,CXX>:-fno-lto>")
    endif()
    if(type STREQUAL EXECUTABLE)
      racehorse_link_program(${target})
    elseif(type MATCHES "SHARED|MODULE")
      racehorse_watch_link(${target})
      if(RACEHORSE_IS_INSTRUMENTED)
        # The program that loads it defines what instrumented code calls.
        set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES -Wl,-z,undefs,-z,now)
      endif()
    endif()
  endforeach()
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    racehorse_adapt_folder("${child}")
  endforeach()
endfunction()

# Deferred twice, to come after what the project itself defers.
cmake_language(DEFER CALL cmake_language DEFER CALL racehorse_adapt_folder "${CMAKE_SOURCE_DIR}")
cmake_policy(POP)
