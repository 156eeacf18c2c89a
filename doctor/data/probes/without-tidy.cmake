# Given as CMAKE_PROJECT_INCLUDE, this leaves out the clang-tidy target that CK makes for each source.
# That of a generated source lists all the others, which comes to 2 GB of build.ninja.
# CMake keeps a redefined command callable with a leading underscore.
include_guard(GLOBAL)
if(ROCM_CI_KEEP_TIDY)
  return()
endif()

# If a toolchain file has redefined these too, the two definitions would call each other for ever.
if(CMAKE_VERSION VERSION_LESS 3.18 OR COMMAND _add_custom_target OR COMMAND _add_dependencies)
  return()
endif()

# This takes their place, so that a target which needs them fails instead of checking nothing.
add_custom_target(left-out-tidy-targets
  COMMAND ${CMAKE_COMMAND} -E echo "error: rocm-ci has left out the clang-tidy targets."
    "Use --build-target tidy, or keep them with -D ROCM_CI_KEEP_TIDY=ON"
  COMMAND ${CMAKE_COMMAND} -E false
  VERBATIM)

function(add_custom_target)
  if(ARGC GREATER 1 AND ARGV1 STREQUAL "ALL" AND ARGV0 MATCHES "^(tidy|analyze)$")
    # The default build needs the targets, so they must be there.
    set_property(GLOBAL PROPERTY ROCM_CI_KEEP_TIDY TRUE)
  endif()
  get_property(keep GLOBAL PROPERTY ROCM_CI_KEEP_TIDY)
  if(keep OR NOT ARGV0 MATCHES "^tidy-target-")
    # Each argument is passed on by itself, since ${ARGV} would split those that hold a semicolon.
    set(arguments "")
    math(EXPR last "${ARGC} - 1")
    foreach(index RANGE ${last})
      string(APPEND arguments " \"\${ARGV${index}}\"")
    endforeach()
    cmake_language(EVAL CODE "_add_custom_target(${arguments})")
  endif()
endfunction()

function(add_dependencies target)
  if(TARGET "${target}" OR NOT target MATCHES "^tidy-target-")
    set(dependencies "")
    foreach(dependency IN LISTS ARGN)
      if(dependency MATCHES "^tidy-target-" AND NOT TARGET "${dependency}")
        set(dependency left-out-tidy-targets)
      endif()
      list(APPEND dependencies "${dependency}")
    endforeach()
    _add_dependencies("${target}" ${dependencies})
  endif()
endfunction()
