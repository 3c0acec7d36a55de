package lcr

import (
	"bytes"
	"encoding/json"
)

// Alike compares records by their JSON, in which an empty list and a missing one are the same.
func Alike[T any](a, b T) bool {
	first, _ := json.Marshal(a) // Records always encode.
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}
