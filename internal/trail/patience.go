package trail

import (
	"fmt"
	"sync"
	"time"
)

// answers follows how long Kafka has kept a writer waiting.
type answers struct {
	mu      sync.Mutex
	awaited int
	heardAt time.Time
}

func (a *answers) expect() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.awaited++; a.awaited == 1 {
		a.heardAt = time.Now()
	}
}

func (a *answers) hear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.awaited--
	a.heardAt = time.Now()
}

// Silent returns an error if records are unanswered and Kafka has answered none for that long.
// The client would retry for ever, while its writer holds on to the source.
func (t *Topics) Silent(patience time.Duration) error {
	t.answers.mu.Lock()
	defer t.answers.mu.Unlock()
	if t.answers.awaited > 0 && time.Since(t.answers.heardAt) > patience {
		return fmt.Errorf("kafka has acknowledged nothing for %s", patience)
	}
	return nil
}
