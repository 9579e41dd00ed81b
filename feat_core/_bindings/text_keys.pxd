cpdef str word_key(text)
