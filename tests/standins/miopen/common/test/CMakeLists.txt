if(GTEST_SUITE)
    find_package(GTest REQUIRED)
endif()

add_executable(test_tensor EXCLUDE_FROM_ALL tensor.cpp)
target_link_libraries(test_tensor PRIVATE MIOpen)
add_test(NAME test_tensor COMMAND test_tensor)

add_custom_target(${TARGET_PREFIX}tests DEPENDS test_tensor)
add_custom_target(check COMMAND ${CMAKE_CTEST_COMMAND} DEPENDS ${TARGET_PREFIX}tests)
