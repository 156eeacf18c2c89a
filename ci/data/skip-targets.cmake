# Given as CMAKE_PROJECT_INCLUDE, this leaves out every custom target whose name matches the regular
# expression ROCM_CI_SKIPPED_TARGETS. CMake keeps a redefined command callable with a leading _.
include_guard(GLOBAL)

# If a toolchain file has redefined these too, the two definitions would call each other for ever.
if(CMAKE_VERSION VERSION_LESS 3.18 OR COMMAND _add_custom_target OR COMMAND _add_dependencies)
  return()
endif()

function(add_custom_target)
  if(ARGC GREATER 1 AND ARGV1 STREQUAL "ALL" AND ARGV0 MATCHES "${ROCM_CI_SKIPPED_SERVE}")
    # The default build needs the targets, so they must be there.
    set_property(GLOBAL PROPERTY ROCM_CI_KEEP_TARGETS TRUE)
  endif()
  get_property(keep GLOBAL PROPERTY ROCM_CI_KEEP_TARGETS)
  if(keep OR NOT ARGV0 MATCHES "${ROCM_CI_SKIPPED_TARGETS}")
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
  if(TARGET "${target}" OR NOT target MATCHES "${ROCM_CI_SKIPPED_TARGETS}")
    set(kept "")
    foreach(dependency IN LISTS ARGN)
      if(TARGET "${dependency}" OR NOT dependency MATCHES "${ROCM_CI_SKIPPED_TARGETS}")
        list(APPEND kept "${dependency}")
      endif()
    endforeach()
    if(NOT kept STREQUAL "")
      _add_dependencies("${target}" ${kept})
    endif()
  endif()
endfunction()
