# Loaded after a tree's project() command, so that one configure shows all that the tree lacks.
# A failed lookup or a fatal message is recorded, and CMake goes on. Each record is a warning,
# because CMake prints the call stack with it. doctor/cmake/transcript.py reads the records.
get_property(_doctor_loaded GLOBAL PROPERTY _doctor_loaded)
if(ROCM_DOCTOR_PROJECT_INCLUDE)
  include(${ROCM_DOCTOR_PROJECT_INCLUDE})
endif()
if(_doctor_loaded)
  return()
endif()
set_property(GLOBAL PROPERTY _doctor_loaded ON)

# Redefining NAME keeps the old command as _NAME. Redefining _NAME too moves it on to __NAME,
# where it stays reachable even if the tree redefines NAME again. If a toolchain file such as
# vcpkg's has redefined NAME already, the recording version goes underneath that one.
foreach(_doctor_name message find_package find_library find_path find_file find_program)
  set(_doctor_${_doctor_name} _${_doctor_name})
  if(NOT COMMAND _${_doctor_name})
    set(_doctor_${_doctor_name} ${_doctor_name})
    macro(${_doctor_name})
    endmacro()
    macro(_${_doctor_name})
    endmacro()
  endif()
endforeach()

# The other arguments name the variables to record.
function(_doctor_record _doctor_kind)
  # CMake leaves lines that start with a space as they are.
  set(_doctor_text " @${_doctor_kind}")
  foreach(_doctor_variable ${ARGN})
    string(REPLACE "\n" " " _doctor_value "${${_doctor_variable}}")
    string(APPEND _doctor_text "\n ${_doctor_variable}=${_doctor_value}")
  endforeach()
  __message(WARNING "${_doctor_text}")
endfunction()

function(${_doctor_message} _doctor_mode)
  set(text "")
  set(_doctor_index 1)
  while(_doctor_index LESS ARGC)
    string(APPEND text "${ARGV${_doctor_index}}")
    math(EXPR _doctor_index "${_doctor_index} + 1")
  endwhile()
  if(NOT _doctor_mode MATCHES "^(FATAL|SEND)_ERROR$")
    __message("${_doctor_mode}" "${text}")
    return()
  endif()
  _doctor_record(fatal text)
  if(ROCM_DOCTOR_STOP_AT_FATAL AND NOT CMAKE_FIND_PACKAGE_NAME)
    __message(FATAL_ERROR " @stop")
  endif()
endfunction()

function(_doctor_record_package name arguments)
  string(TOUPPER "${name}" upper)
  set(command find_package)
  set(found "")
  if(${name}_FOUND OR ${upper}_FOUND)
    set(found 1)
  endif()
  set(path "${${name}_DIR}")
  set(versions ${${name}_CONSIDERED_VERSIONS} ${${name}_VERSION})
  set(complaint "${${name}_NOT_FOUND_MESSAGE}")
  _doctor_record(lookup command arguments found path versions complaint)
endfunction()

# This is a macro, so that the variables which a package sets reach the caller.
macro(${_doctor_find_package})
  set(_doctor_arguments ${ARGV})
  list(TRANSFORM _doctor_arguments REPLACE "^REQUIRED$" COMPONENTS)
  __find_package(${_doctor_arguments})
  _doctor_record_package("${ARGV0}" "${ARGV}")
endmacro()

macro(_doctor_before_lookup)
  set(_doctor_arguments "${_doctor_result}")
  foreach(_doctor_argument IN LISTS ARGN)
    list(APPEND _doctor_arguments "${_doctor_argument}")
  endforeach()
  # With no keyword left, CMake would take every name but the first for a directory.
  list(TRANSFORM ARGN REPLACE "^REQUIRED$" PATHS)
  # The result goes to the cache, unless the caller has it as a normal variable or says NO_CACHE.
  string(COMPARE NOTEQUAL "${${_doctor_result}}" "$CACHE{${_doctor_result}}" _doctor_is_normal)
endmacro()

macro(_doctor_after_lookup builtin)
  if(_doctor_is_normal OR ARGN MATCHES "NO_CACHE")
    set(${_doctor_result} "${${_doctor_result}}" PARENT_SCOPE)
  endif()
  set(path "${${_doctor_result}}")
  set(found "${path}")
  set(arguments "${_doctor_arguments}")
  set(command ${builtin})
  _doctor_record(lookup command arguments found path)
endmacro()

# These are functions, because a macro would parse the backslashes in its arguments again.
function(${_doctor_find_library} _doctor_result)
  _doctor_before_lookup()
  __find_library(${_doctor_result} ${ARGN})
  _doctor_after_lookup(find_library)
endfunction()

function(${_doctor_find_path} _doctor_result)
  _doctor_before_lookup()
  __find_path(${_doctor_result} ${ARGN})
  _doctor_after_lookup(find_path)
endfunction()

function(${_doctor_find_file} _doctor_result)
  _doctor_before_lookup()
  __find_file(${_doctor_result} ${ARGN})
  _doctor_after_lookup(find_file)
endfunction()

function(${_doctor_find_program} _doctor_result)
  _doctor_before_lookup()
  __find_program(${_doctor_result} ${ARGN})
  _doctor_after_lookup(find_program)
endfunction()

# FetchContent reads this variable just before it downloads something. What is out of reach is
# recorded and left unfetched. A local archive or repository is still unpacked.
function(_doctor_before_download variable access)
  string(TOLOWER "${contentName}" name)
  get_property(details GLOBAL PROPERTY _FetchContent_${name}_savedDetails)
  if(NOT access MATCHES "READ" OR NOT ";${details}" MATCHES ";(URL|[A-Z]+_REPOSITORY);(file://)?([^;]+)")
    return()
  endif()
  get_filename_component(path "${CMAKE_MATCH_3}" ABSOLUTE)
  if(NOT EXISTS "${path}")
    set(name "${contentName}")
    _doctor_record(download name details)
    set(FETCHCONTENT_FULLY_DISCONNECTED ON PARENT_SCOPE)
  endif()
endfunction()
if(NOT ROCM_DOCTOR_MAY_DOWNLOAD AND NOT FETCHCONTENT_FULLY_DISCONNECTED)
  variable_watch(FETCHCONTENT_FULLY_DISCONNECTED _doctor_before_download)
endif()

# Commands of a package that is missing. Unknown commands would end the run.
foreach(_doctor_name ${ROCM_DOCTOR_EMPTY_COMMANDS})
  if(NOT COMMAND ${_doctor_name})
    function(${_doctor_name})
    endfunction()
  endif()
endforeach()

# The last values of the user's options, which the tree may have overruled.
if(NOT CMAKE_VERSION VERSION_LESS 3.19)
  cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL _doctor_record end ${ROCM_DOCTOR_WATCHED})
endif()
