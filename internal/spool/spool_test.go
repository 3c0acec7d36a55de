package spool

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

func TestKeysComeTogetherInTheOrderAdded(t *testing.T) {
	for _, budget := range []int{1, 20_000, Budget} {
		s, want := New(budget), map[string][]string{}
		defer s.Close()
		random := rand.New(rand.NewPCG(1, 2))
		for i := range 1000 {
			key, value := strings.Repeat("k", random.IntN(50)), fmt.Sprint(i, strings.Repeat(".", random.IntN(100)))
			want[key] = append(want[key], "+"+value)
			if err := s.Add([]byte(key), []byte("+"), []byte(value)); err != nil {
				t.Fatal(err)
			}
		}
		for range 2 {
			got, last := map[string][]string{}, "none"
			err := s.Each(func(key, value []byte) error {
				if string(key) != last && got[string(key)] != nil {
					return fmt.Errorf("key %q came back", key)
				}
				last = string(key)
				got[last] = append(got[last], string(value))
				return nil
			})
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("budget %d: error %v, or other entries than were added", budget, err)
			}
		}
	}
}
