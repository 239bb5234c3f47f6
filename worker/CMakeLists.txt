add_subdirectory(hub)
add_subdirectory(table)
add_subdirectory(tokenizer)
